// Checks that nothing overwrites or gives up a buffer that a transfer needs.

#ifndef BATON_LIB_SCHEDULE_VERIFYBUFFERS_H
#define BATON_LIB_SCHEDULE_VERIFYBUFFERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton {

/// A stage that has not been bufferized passes.
LogicalResult verifyTransferBuffers(func::FuncOp stage);

} // namespace mlir::baton

#endif // BATON_LIB_SCHEDULE_VERIFYBUFFERS_H
