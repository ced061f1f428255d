// Turns calls of declared functions into ops that own their results.

#ifndef BATON_LIB_IMPORT_EXTERNALCALLS_H
#define BATON_LIB_IMPORT_EXTERNALCALLS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

LogicalResult convertExternalCalls(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_EXTERNALCALLS_H
