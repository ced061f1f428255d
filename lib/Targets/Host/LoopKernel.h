// Generates a linalg op's loops in an order that LLVM vectorises.

#ifndef BATON_LIB_TARGETS_HOST_LOOPKERNEL_H
#define BATON_LIB_TARGETS_HOST_LOOPKERNEL_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

/// Computes how many tasks `op`, on buffers, divides into.
Value countLoopTasks(OpBuilder &builder, linalg::LinalgOp op);

/// Builds the loops for tasks [begin, end) of `op`.
void buildLoopKernel(OpBuilder &builder, linalg::LinalgOp op, Value begin,
                     Value end);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_LOOPKERNEL_H
