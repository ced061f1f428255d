// Generates a GPU's kernels, and the calls that a library may take instead.

#ifndef BATON_LIB_TARGETS_CUDA_KERNELS_H
#define BATON_LIB_TARGETS_CUDA_KERNELS_H

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton::cuda {

Value countThreads(OpBuilder &builder, linalg::LinalgOp op);
Value countThreads(OpBuilder &builder, GemmOp op);
Value countThreads(OpBuilder &builder, TiledAttentionOp op);
Value countThreads(OpBuilder &builder, ext::PagedAttentionOp op);

// What one thread does. Shared memory is declared in `kernels`.
void buildKernel(OpBuilder &builder, linalg::LinalgOp op, SymbolTable &kernels);
/// For a product that is packed or routed.
void buildKernel(OpBuilder &builder, GemmOp op, SymbolTable &kernels);
void buildKernel(OpBuilder &builder, TiledAttentionOp op, SymbolTable &kernels);
void buildKernel(OpBuilder &builder, ext::PagedAttentionOp op,
                 SymbolTable &kernels);

// Both offer the op to cuDNN, and leave a branch that runs if it is refused.
void offerToLibrary(TiledAttentionOp op);
/// That branch has a linalg op.
void offerToLibrary(ConvolutionOp op);

} // namespace mlir::baton::cuda

#endif // BATON_LIB_TARGETS_CUDA_KERNELS_H
