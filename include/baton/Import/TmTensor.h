// Reads torch-mlir's tm_tensor ops as those of baton_ext.

#ifndef BATON_IMPORT_TMTENSOR_H
#define BATON_IMPORT_TMTENSOR_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// Only for a context that is Baton's own, since another may have the real
/// dialect.
void registerTmTensorSyntax(DialectRegistry &registry);

/// Goes by the ops' names, so it takes those of the real dialect too.
LogicalResult convertTmTensorOps(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_IMPORT_TMTENSOR_H
