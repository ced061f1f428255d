// Leaves scf's sequential loops and branches as the only control flow.

#ifndef BATON_LIB_IMPORT_LOOPS_H
#define BATON_LIB_IMPORT_LOOPS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

LogicalResult lowerLoops(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_LOOPS_H
