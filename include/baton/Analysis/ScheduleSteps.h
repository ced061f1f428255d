// The steps in which a scheduled module's ranks take their micro-batches.

#ifndef BATON_ANALYSIS_SCHEDULESTEPS_H
#define BATON_ANALYSIS_SCHEDULESTEPS_H

#include "baton/Dialect/Program.h"
#include "common/Steps.h"

namespace mlir::baton {

/// What the runtime will take the steps from, for a batch that is large enough.
::baton::Schedule getSchedule(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_SCHEDULESTEPS_H
