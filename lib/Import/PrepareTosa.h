// Rewrites the TOSA that upstream's lowering would refuse or get wrong.

#ifndef BATON_LIB_IMPORT_PREPARETOSA_H
#define BATON_LIB_IMPORT_PREPARETOSA_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

void prepareTosa(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_PREPARETOSA_H
