// An op as bytes, which serve both as its key and to restore it.

#ifndef BATON_LIB_PASSCACHE_SNAPSHOT_H
#define BATON_LIB_PASSCACHE_SNAPSHOT_H

#include "baton/PassCache/Hash.h"
#include "mlir/IR/Operation.h"

#include <mutex>

namespace mlir::baton {

/// All that is needed to tell one state of an op from another.
struct Content {
  bool operator==(const Content &) const = default;

  /// Covers the pins too, except for what file locations say.
  Digest digest;
  std::vector<Attribute> pins;
};

/// Adds what the digest leaves out.
void hashLocations(const Content &content, Hasher &hasher);

/// Hashes each large constant once.
class ConstantDigests {
public:
  /// Nothing for a resource that has changed in place, which restoring a
  /// snapshot would not repeat.
  std::optional<Digest> get(Attribute constant);

private:
  std::mutex mutex;
  DenseMap<Attribute, Digest> digests;
};

/// Unlike bytecode, a snapshot keeps the order of every use list, blocks' too,
/// on which later passes depend. It is also several times as fast to make.
struct Snapshot {
  enum class Depth : uint8_t { Whole, WithoutRegions };

  /// Gives nothing for an op that could not be restored exactly.
  static std::optional<Snapshot> take(Operation *op, ConstantDigests &constants,
                                      Depth depth = Depth::Whole);

  /// Gives `op` the location, attributes and regions of a snapshot. On failure
  /// `op` is unchanged.
  static LogicalResult restore(Operation *op, StringRef bytes,
                               ArrayRef<Attribute> pins);

  /// The part of `bytes` that holds all strings.
  StringRef getAttributeBytes() const;
  /// The outermost names of the symbols that the op refers to.
  SetVector<StringAttr> getReferencedSymbols() const;

  Content content;
  std::string bytes;
  ArrayAttr attributes;
  /// How long it took to make.
  double seconds = 0;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_SNAPSHOT_H
