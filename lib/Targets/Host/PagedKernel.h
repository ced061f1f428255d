// Generates attention over pages.

#ifndef BATON_LIB_TARGETS_HOST_PAGEDKERNEL_H
#define BATON_LIB_TARGETS_HOST_PAGEDKERNEL_H

#include "baton/Analysis/HostTarget.h"
#include "baton/Dialect/ExtOps.h"

namespace mlir::baton {

/// Computes how many tasks `op`, on buffers, divides into.
Value countPagedTasks(OpBuilder &builder, ext::PagedAttentionOp op,
                      const HostTarget &target);

/// Builds the loops for tasks [begin, end) of `op`.
void buildPagedKernel(OpBuilder &builder, ext::PagedAttentionOp op, Value begin,
                      Value end, const HostTarget &target);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_PAGEDKERNEL_H
