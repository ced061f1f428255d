// Rewrites the TOSA that upstream's lowering would refuse or get wrong.

#ifndef BATON_LIB_IMPORT_PREPARETOSA_H
#define BATON_LIB_IMPORT_PREPARETOSA_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

LogicalResult prepareTosa(ModuleOp module);

/// The last step of that: some ops become linalg at once.
void lowerTosaKernels(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_PREPARETOSA_H
