// One rank's part of a tensor, and what an op needs in order to make only that.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_PART_H
#define BATON_LIB_DISTRIBUTE_SHARD_PART_H

#include "baton/Analysis/Axis.h"

namespace mlir::baton::shard {

/// The axis has `count` units, such as heads. The ranks share out `used` of
/// them from the `first` on, `each` in turn. What a rank has beyond the last is
/// *padding*, which repeats real elements and must not reach a result.
struct Part {
  /// Of all of a dimension of that `size`.
  static Part ofDim(unsigned dim, int64_t size, int64_t count, int64_t width);

  Part at(const Axis &other) const { return {other, count, first, used, each}; }
  bool isPadded(int64_t width) const { return each * width != used; }
  double getShare() const {
    return static_cast<double>(each) / static_cast<double>(count);
  }
  Polynomial getLocalSize() const { return axis.outer * each * axis.inner; }
  /// Whether both have the same elements, whatever their units.
  bool operator==(const Part &other) const;

  Axis axis;
  int64_t count = 0, first = 0, used = 0, each = 0;
};

/// How an op makes parts of its results.
struct Division {
  OpAxes axes;
  /// Nothing for an operand that it needs whole.
  SmallVector<std::optional<Part>, 0> operands;
  /// The reads of weights in its body that follow the divided loop.
  SmallVector<std::pair<tensor::ExtractOp, Part>, 0> reads;
};

/// Nothing if the op cannot make just that part.
std::optional<Division> divide(OpResult result, const Part &part,
                               SymbolicSizes &sizes);

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_PART_H
