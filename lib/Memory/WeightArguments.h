// Turns the weights that a function reads into its arguments.

#ifndef BATON_LIB_MEMORY_WEIGHTARGUMENTS_H
#define BATON_LIB_MEMORY_WEIGHTARGUMENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton {

/// Replaces each load of an inline weight by an argument.
void passInlineWeights(func::FuncOp function);

/// Replaces each constant slice of a weight's rows by an argument of its own.
void passOnlyUsedRows(func::FuncOp function);

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_WEIGHTARGUMENTS_H
