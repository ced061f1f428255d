// Lets one GPU thread do a run of neighbouring iterations, so that it loads and
// stores 16 bytes at a time.

#ifndef BATON_LIB_TARGETS_CUDA_RUNS_H
#define BATON_LIB_TARGETS_CUDA_RUNS_H

#include "BlockBuilder.h"
#include "KernelBody.h"

namespace mlir::baton {

class Runs {
public:
  /// Without a `loop`, a run is one iteration.
  Runs(BlockBuilder &b, KernelBody &body, std::optional<unsigned> loop);

  /// It divides the loop's size.
  int64_t getLength() const { return length; }
  /// The body's counter of the loop counts runs. These two then do a whole one.
  SmallVector<Value> accumulate(ValueRange totals);
  void computeAndStore();

private:
  bool isContiguous(OpOperand &operand, int64_t count);
  Value areAligned();
  void forEachIteration(function_ref<void()> visit);
  SmallVector<Value> getIndices(OpOperand &operand, Value counter);

  BlockBuilder &b;
  KernelBody &body;
  unsigned loop = 0;
  int64_t length = 1;
  /// The operands of which a run is one aligned stretch, if their start is.
  SmallVector<OpOperand *> contiguous;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_CUDA_RUNS_H
