// Generates the loops of a GEMM around its tiles.

#ifndef BATON_LIB_TARGETS_HOST_GEMMKERNEL_H
#define BATON_LIB_TARGETS_HOST_GEMMKERNEL_H

#include "baton/Analysis/HostTarget.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Emits an error if `op` was packed for a CPU with other instructions.
LogicalResult checkGemmTarget(GemmOp op, const HostTarget &target);

/// Computes how many tasks `op`, on buffers, divides into.
Value countGemmTasks(OpBuilder &builder, GemmOp op, const HostTarget &target);

/// Builds the loops for tasks [begin, end) of `op`.
void buildGemmKernel(OpBuilder &builder, GemmOp op, Value begin, Value end,
                     const HostTarget &target);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_GEMMKERNEL_H
