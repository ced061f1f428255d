// Widens, or closes, the gap between each transfer's start and its wait.

#ifndef BATON_LIB_SCHEDULE_OVERLAP_H
#define BATON_LIB_SCHEDULE_OVERLAP_H

#include "baton/Analysis/ScheduleGraph.h"

namespace mlir::baton {

/// Starts sends and collectives once their operands exist, and waits for a
/// value just before its first use. Transfers and yields keep their order.
void startEarlyAndWaitLate(func::FuncOp stage);

/// Yields before the waits that another micro-batch's compute could hide.
void yieldBeforeWaits(const ScheduleGraph &graph, unsigned stage,
                      int64_t width);

/// Yields before each layer, so that a chain fetches its weights only once.
void yieldBeforeWeights(func::FuncOp stage);

/// Waits for each transfer as soon as it is posted, unless that could deadlock.
void waitAtOnce(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_SCHEDULE_OVERLAP_H
