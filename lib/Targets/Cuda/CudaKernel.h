// Generates what one GPU thread does for a linalg op.

#ifndef BATON_LIB_TARGETS_CUDA_CUDAKERNEL_H
#define BATON_LIB_TARGETS_CUDA_CUDAKERNEL_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

/// Computes how many threads `op`, on buffers, needs.
Value countCudaThreads(OpBuilder &builder, linalg::LinalgOp op);

/// Builds one thread's work, for a kernel that goes into `kernels`.
void buildCudaKernel(OpBuilder &builder, linalg::LinalgOp op,
                     SymbolTable &kernels);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_CUDA_CUDAKERNEL_H
