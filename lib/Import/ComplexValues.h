// Splits each complex value into its two parts, so that no later pass sees one.

#ifndef BATON_LIB_IMPORT_COMPLEXVALUES_H
#define BATON_LIB_IMPORT_COMPLEXVALUES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// Whether `type` is a complex number, a tensor of them, or a ticket for one.
bool isComplex(Type type);

/// Makes the complex tensors of the signature real, with a last dimension of 2.
void passComplexAsPairs(func::FuncOp function);

/// No signature has a complex value.
LogicalResult splitComplexValues(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_COMPLEXVALUES_H
