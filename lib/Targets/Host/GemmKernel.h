// Generates the register-tiled loops of a GEMM.

#ifndef BATON_LIB_TARGETS_HOST_GEMMKERNEL_H
#define BATON_LIB_TARGETS_HOST_GEMMKERNEL_H

#include "baton/Analysis/HostTarget.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Computes how many tasks `op`, on buffers, divides into.
Value countGemmTasks(OpBuilder &builder, GemmOp op, const HostTarget &target);

/// Builds the loops for tasks [begin, end) of `op`.
void buildGemmKernel(OpBuilder &builder, GemmOp op, Value begin, Value end,
                     const HostTarget &target);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_GEMMKERNEL_H
