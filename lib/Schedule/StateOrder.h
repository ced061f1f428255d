// Keeps a chain's members in order where they share state, and checks that.

#ifndef BATON_LIB_SCHEDULE_STATEORDER_H
#define BATON_LIB_SCHEDULE_STATEORDER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// Regroups where yields under control flow may have let one member pass
/// another.
void orderStateAccesses(func::FuncOp stage);

/// Checks that one stage holds each global, and that no member of a chain can
/// reach shared state before an earlier one.
LogicalResult verifyState(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_SCHEDULE_STATEORDER_H
