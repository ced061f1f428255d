// Offloads the activations that wait long for their next use.

#ifndef BATON_LIB_MEMORY_SPILLS_H
#define BATON_LIB_MEMORY_SPILLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton {

/// Offloads that share of them, from 0 to 1, which holds the most bytes for the
/// longest.
void spillActivations(func::FuncOp stage, double share);

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_SPILLS_H
