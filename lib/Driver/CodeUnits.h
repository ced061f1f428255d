// Splits host code into units that compile, and are cached, each on its own.

#ifndef BATON_LIB_DRIVER_CODEUNITS_H
#define BATON_LIB_DRIVER_CODEUNITS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// One for each kernel and each exported function of a module in the LLVM
/// dialect. A kernel is named by its content, so its unit does not change with
/// the rest of the program.
SmallVector<OwningOpRef<ModuleOp>> splitIntoUnits(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_CODEUNITS_H
