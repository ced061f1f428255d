// Deals with negative padding, before a folder can take it for none.

#ifndef BATON_LIB_IMPORT_PADDING_H
#define BATON_LIB_IMPORT_PADDING_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// A negative constant becomes a slice. Any other amount is checked in the run.
LogicalResult cropNegativePadding(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_PADDING_H
