// Settles what a run's micro-batches do to its state.

#ifndef BATON_LIB_DISTRIBUTE_SPLITSTATE_H
#define BATON_LIB_DISTRIBUTE_SPLITSTATE_H

#include "baton/Analysis/AxisAnalysis.h"

namespace mlir::baton {

/// Follows the split. State that has the batch gives each micro-batch its rows,
/// pages are added to by one after another, and any other is stored once.
LogicalResult splitState(ModuleOp module, const AxisAnalysis &analysis);

} // namespace mlir::baton

#endif // BATON_LIB_DISTRIBUTE_SPLITSTATE_H
