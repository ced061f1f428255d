// Generates the register-tiled loops of a GEMM.

#ifndef BATON_LIB_CODEGEN_GEMMKERNEL_H
#define BATON_LIB_CODEGEN_GEMMKERNEL_H

#include "baton/Codegen/HostTarget.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// The width of the panels that cover `columns`, which may be `?`, fastest.
int64_t choosePanelWidth(const HostTarget &target, Type elementType,
                         int64_t columns);

/// Computes how many tasks `op`, on buffers, divides into.
Value countGemmTasks(OpBuilder &builder, GemmOp op, const HostTarget &target);

/// Builds the loops for tasks [begin, end) of `op`.
void buildGemmKernel(OpBuilder &builder, GemmOp op, Value begin, Value end,
                     const HostTarget &target);

} // namespace mlir::baton

#endif // BATON_LIB_CODEGEN_GEMMKERNEL_H
