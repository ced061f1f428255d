// Shorthands for what the threads of a GPU's block do together.

#ifndef BATON_LIB_TARGETS_CUDA_BLOCKBUILDER_H
#define BATON_LIB_TARGETS_CUDA_BLOCKBUILDER_H

#include "KernelBuilder.h"
#include "baton/runtime/abi.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::baton {

constexpr int64_t kWarp = 32;
constexpr int64_t kBlock = BATON_CUDA_BLOCK_THREADS;
constexpr int64_t kWarps = kBlock / kWarp;
/// The most that one instruction loads.
constexpr int64_t kVectorBytes = 16;

class BlockBuilder : public KernelBuilder {
public:
  using Combine = function_ref<Value(Value, Value)>;

  /// `kernels` is null for a builder that only counts threads.
  BlockBuilder(OpBuilder &builder, Operation *op, SymbolTable *kernels)
      : KernelBuilder(builder, op), kernels(kernels) {}

  Value getBlockId();
  Value getThreadId();
  /// The row-major indices of `position` among `sizes`. It divides in 32 bits
  /// where they are enough.
  SmallVector<Value> split(Value position, ArrayRef<Value> sizes);

  /// Memory of the block. Equal arguments give the same memory.
  Value getShared(StringRef name, int64_t count, Type type);
  void synchronize();
  /// Gives each group of so many `lanes` its total, in registers.
  Value reduceLanes(Value value, int64_t lanes, Combine combine);
  /// Gives every thread the total of the block.
  Value reduceBlock(Value value, Combine combine);

  /// So many neighbours, which are aligned as a whole, up to kVectorBytes.
  Value loadWhole(Value buffer, ValueRange at, int64_t count);
  SmallVector<Value> loadAligned(Value buffer, ValueRange at, int64_t count);
  void storeAligned(ValueRange elements, Value buffer, ValueRange at);

  /// Keeps LLVM and ptxas from unrolling the kernel's loops until registers run
  /// out. The innermost ones get so many `copies`.
  void limitUnrolling(int64_t copies);

  Value real(Type type, double value);
  Value convert(Value value, Type type);

private:
  Value toBits(Value value, unsigned width);
  Value fromBits(Value bits, Type type);

  SymbolTable *kernels;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_CUDA_BLOCKBUILDER_H
