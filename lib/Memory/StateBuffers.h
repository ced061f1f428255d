// Turns the state that a stage loads and stores into arguments that it updates.

#ifndef BATON_LIB_MEMORY_STATEBUFFERS_H
#define BATON_LIB_MEMORY_STATEBUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton {

/// Follows the bufferization of the signature, and comes before the rest.
void bufferizeState(func::FuncOp stage);

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_STATEBUFFERS_H
