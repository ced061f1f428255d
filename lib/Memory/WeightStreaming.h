// Chooses the weights that a bufferized stage fetches as it goes.

#ifndef BATON_LIB_MEMORY_WEIGHTSTREAMING_H
#define BATON_LIB_MEMORY_WEIGHTSTREAMING_H

#include "BufferSizes.h"
#include "baton/Analysis/Device.h"

namespace mlir::baton {

/// Weights are fetched in groups: those of one op, or in a chain those of one
/// turn. A group's place is a slot of the window. A GPU's has two, so that one
/// fills while the other is read.
class WeightStreaming {
public:
  WeightStreaming(func::FuncOp stage, Device device);

  /// The least memory in which the stage can run.
  int64_t getLeastBytes() const { return *llvm::min_element(needs); }
  /// Streams as little as `budget`, which is at least that, allows.
  void fit(int64_t budget);

private:
  struct Weight {
    BlockArgument argument;
    int64_t bytes;
    /// The uses by ops that read it, of it or of its views, with their groups.
    SmallVector<std::pair<OpOperand *, size_t>> reads{};
  };

  void findGroups();
  void stream(ArrayRef<Weight> streamed);

  func::FuncOp stage;
  int64_t slots;
  bool isExact;
  /// Those that can be streamed, the largest first.
  std::vector<Weight> weights;
  /// The first op of each group.
  SmallVector<Operation *> groups;
  /// The memory that it takes to keep so many of `weights` resident.
  SmallVector<int64_t> needs;
};

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_WEIGHTSTREAMING_H
