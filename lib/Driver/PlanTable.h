// Shows a plan, stage by stage.

#ifndef BATON_LIB_DRIVER_PLANTABLE_H
#define BATON_LIB_DRIVER_PLANTABLE_H

#include "common/Simulation.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::baton {

void printPlan(const ::baton::Workload &workload, const ::baton::Plan &plan,
               const ::baton::Prediction &prediction, bool showsMesh,
               llvm::raw_ostream &os);

std::string describeTime(double seconds);
std::string describeBytes(double bytes);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_PLANTABLE_H
