// One pipeline on one op: which of its passes to skip, and what to store.

#ifndef BATON_LIB_PASSCACHE_FRAME_H
#define BATON_LIB_PASSCACHE_FRAME_H

#include "Entry.h"
#include "Plan.h"
#include "Siblings.h"

#include <deque>

namespace mlir::baton {

/// What the frames of one run of a pass manager share.
struct Run {
  bool isObserved(StringRef pass) const;

  const PassCacheOptions &options;
  /// Null if passes are only counted.
  Store *store;
  RuntimeShape shape;
  /// The code that any pass may run, and the settings.
  Digest environment{};
  ConstantDigests constants{};

  /// Guards these, and what one frame adds to another.
  std::mutex mutex{};
  /// One for each of the plan's leaves.
  std::vector<PassStatistics> statistics{};
  /// The seconds that may still go into keys for single functions.
  double allowance = 0;
};

class Frame {
public:
  /// `parent` is the frame whose adaptor runs this one, if any.
  Frame(Run &run, Operation *op, Frame *parent);

  /// Calls `transform` unless the cache has its result. `pass` is this thread's
  /// copy of the step's.
  void execute(const Step &step, Pass &pass, function_ref<void()> transform);
  /// Follows `execute`, once the verifier has accepted the result.
  void accept();
  /// Reports to the parent.
  void end();

  /// Notes a pass that the running one runs. The run's mutex must be held.
  void addInnerPass(StringRef name, const PassIdentity &identity);

  /// Covers the op as the pipeline found it, and its locations.
  const Digest &getInput() const { return input; }

private:
  /// An entry that takes the op from the base to just before step `end`.
  struct Hop {
    Entry entry;
    Digest key;
    size_t end;
  };
  using Writes = std::vector<std::pair<Digest, std::string>>;

  void takeBase(size_t position);
  std::optional<Snapshot> takeSnapshot();
  SmallVector<Digest> chainKeys(const Content &content, size_t begin) const;
  Digest hashLocations(const Content &content) const;
  Digest hashConditions(unsigned conditions, const Content &content) const;
  std::optional<Hop> findHop(const Content &content, size_t begin) const;
  void lookUp(Pass &pass);
  bool restore(const Content &wanted, Pass &pass);
  void count(const Record &skipped);

  void runStep(const Step &step, function_ref<void()> transform);
  bool affordsKeysPerOp();
  bool shouldCheckpoint(size_t end) const;
  void checkpoint(size_t end, Pass &pass);
  void prepareWrites(const Snapshot &result, size_t end);
  void write(Writes writes);

  Run &run;
  Operation *op;
  Frame *parent;
  const Sequence *sequence = nullptr;
  Surroundings surroundings;
  bool isCached;
  Digest input;
  double snapshotSeconds = 0;

  /// The last state of the op that is known, just before step `basePosition`.
  std::optional<Snapshot> base;
  size_t basePosition = 0;
  /// Since the base, and in all.
  Record recent, total;
  /// The diagnostics of the steps that are still to be skipped.
  std::deque<Messages> skipped;
  /// A hit that is being verified.
  std::optional<Hop> expected;

  /// Only while an adaptor runs.
  std::optional<Siblings> children;
  bool hasHashedChildren = false;
  /// These wait for the verifier, for the adaptor, and for this frame to end.
  Writes unverified, fromChildren, forParent;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_FRAME_H
