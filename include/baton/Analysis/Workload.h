// Converts between the workload of the IR and that of the simulator.

#ifndef BATON_ANALYSIS_WORKLOAD_H
#define BATON_ANALYSIS_WORKLOAD_H

#include "baton/Dialect/Program.h"
#include "common/Workload.h"

namespace mlir::baton {

/// Amounts are rounded up.
void setWorkload(ModuleOp module, const ::baton::Workload &workload);
/// Nothing unless `baton-describe-workload` has run.
std::optional<::baton::Workload> getWorkload(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_WORKLOAD_H
