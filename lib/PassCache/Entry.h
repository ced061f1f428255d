// What some consecutive passes did to an op, as it is stored.

#ifndef BATON_LIB_PASSCACHE_ENTRY_H
#define BATON_LIB_PASSCACHE_ENTRY_H

#include "Snapshot.h"
#include "Transcript.h"

#include <map>
#include <set>

namespace mlir::baton {

/// What an entry turned out to depend on, beyond what its key covers.
enum Condition : unsigned {
  SameLocations = 1,
  SameShape = 2,
  SamePrinting = 4
};

/// All that passes did, apart from changing the IR.
struct Record {
  /// Adds the counts and dependencies of `other`, but not its diagnostics.
  void absorb(const Record &other);

  /// For each step.
  std::vector<Messages> diagnostics;
  /// How often each pass ran, by its place among the plan's leaves.
  std::map<size_t, uint64_t> executions;
  double seconds = 0;
  /// A set of `Condition`s.
  unsigned conditions = 0;
  /// The names and code of the passes that these passes ran.
  std::set<std::pair<std::string, Digest>> innerPasses;
  /// They did something that a hit would not repeat.
  bool tainted = false;
};

/// The IR itself is stored under `output.digest`, so that it is stored once and
/// a run can follow a chain of entries without loading any but the last.
struct Entry {
  /// The pins of `input` are written as indices, and leaves are counted from
  /// `firstLeaf`. Nothing if the entry cannot be written exactly.
  std::optional<std::string> encode(const Content &input,
                                    size_t firstLeaf) const;
  static std::optional<Entry> decode(StringRef bytes, const Content &input,
                                     size_t firstLeaf, MLIRContext *context);

  /// Whether it names a place in a file that `input` does not.
  bool hasNewLocations(const Content &input) const;

  Content output;
  Record record;
  /// The state of what `record.conditions` names.
  Digest conditions;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_ENTRY_H
