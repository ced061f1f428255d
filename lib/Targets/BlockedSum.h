// Adds up long sums in blocks, so that their error hardly grows with length.

#ifndef BATON_LIB_TARGETS_BLOCKEDSUM_H
#define BATON_LIB_TARGETS_BLOCKEDSUM_H

#include "KernelBody.h"

namespace mlir::baton {

class BlockedSum {
public:
  /// Whether `op` only adds floats, and over `reductions` may add more than
  /// `terms` of them.
  static bool isLong(linalg::LinalgOp op, ArrayRef<unsigned> reductions,
                     int64_t terms);
  /// The same, for whatever `body` computes at present.
  static bool isLong(KernelBody &body, ArrayRef<unsigned> reductions,
                     int64_t terms);

  /// A block has about `block` terms.
  BlockedSum(KernelBody &body, int64_t block) : body(body), block(block) {}

  /// The outermost first. `enter` sets the body's counters from the loop's.
  void addLoop(Value begin, Value end, int64_t step,
               std::function<void(Value)> enter);
  /// Keeps `count` sums side by side, and at most `most`.
  void setLanes(Value count, int64_t most, std::function<void(Value)> enter);
  /// Builds the loops, and then `finish` for each lane, with its totals.
  void build(function_ref<void(ValueRange)> finish);

private:
  struct Loop {
    Value begin;
    Value end;
    int64_t step;
    std::function<void(Value)> enter;
  };
  /// Cuts a loop into stretches of so many iterations, each with a new sum.
  struct Level {
    size_t loop;
    int64_t iterations;
  };
  /// A buffer on the stack for each output.
  using Sums = SmallVector<Value>;

  void planLevels();
  Sums buildLevel(size_t depth);
  void addTerms(const Sums &sums, size_t depth);
  Sums startSums();
  void forEachLane(function_ref<void(Value)> visit);
  SmallVector<Value> load(const Sums &sums, Value lane);
  void store(ValueRange values, const Sums &sums, Value lane);
  Value index(int64_t n);

  KernelBody &body;
  int64_t block;
  SmallVector<Loop> loops;
  SmallVector<Level> levels;
  Value lanes;
  int64_t mostLanes = 1;
  std::function<void(Value)> enterLane;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_BLOCKEDSUM_H
