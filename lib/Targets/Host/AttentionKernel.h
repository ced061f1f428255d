// Generates attention in tiles, with a running softmax.

#ifndef BATON_LIB_TARGETS_HOST_ATTENTIONKERNEL_H
#define BATON_LIB_TARGETS_HOST_ATTENTIONKERNEL_H

#include "baton/Analysis/HostTarget.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Computes how many tasks `op`, on buffers, divides into.
Value countAttentionTasks(OpBuilder &builder, TiledAttentionOp op,
                          const HostTarget &target);

/// Builds the loops for tasks [begin, end) of `op`.
void buildAttentionKernel(OpBuilder &builder, TiledAttentionOp op, Value begin,
                          Value end, const HostTarget &target);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_ATTENTIONKERNEL_H
