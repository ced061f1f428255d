// Settles where a chain's micro-batches take turns.

#ifndef BATON_LIB_SCHEDULE_CHAINS_H
#define BATON_LIB_SCHEDULE_CHAINS_H

#include "baton/Analysis/ScheduleGraph.h"

namespace mlir::baton {

/// Erases the yields that `keep` does not accept.
void dropYields(ModuleOp module, function_ref<bool(YieldOp)> keep);
void dropAllTurns(ModuleOp module);

/// Unrolls the short constant loops that yield, so that their turns can be laid
/// out at compile time. Returns whether there were any.
bool unrollYieldingLoops(ModuleOp module);

/// Adds turns until all ranks post a wave's transfers in one order. Fails, with
/// no diagnostic, if there is no such order.
LogicalResult alignTurns(ModuleOp module);

/// Builds the graph without emitting its errors.
FailureOr<ScheduleGraph> buildGraphQuietly(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_SCHEDULE_CHAINS_H
