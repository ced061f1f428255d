// Brings each global that is written into one form.

#ifndef BATON_LIB_IMPORT_STATE_H
#define BATON_LIB_IMPORT_STATE_H

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// Gives the globals whose values pass from one run to the next. Each is then a
/// tensor with one load and one later store, as close together as they can be.
/// No other global has a store.
FailureOr<SetVector<Operation *>> normalizeState(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_STATE_H
