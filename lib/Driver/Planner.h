// Chooses the micro-batches, the chain and the prefetch depth.

#ifndef BATON_LIB_DRIVER_PLANNER_H
#define BATON_LIB_DRIVER_PLANNER_H

#include "baton/Driver/Compile.h"
#include "common/Simulation.h"

namespace mlir::baton {

/// Runs passes that `build` adds on a module, without diagnostics.
using TrialRunner =
    function_ref<LogicalResult(ModuleOp, function_ref<void(OpPassManager &)>)>;

/// Returns `options` with what `planning` leaves open filled in. `program` has
/// been imported. If the program is invalid, the compile proper will say why.
CompileOptions choosePlan(ModuleOp program, CompileOptions options,
                          const PlanningOptions &planning,
                          const ::baton::Profile &profile, TrialRunner run);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_PLANNER_H
