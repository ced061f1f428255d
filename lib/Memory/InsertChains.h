// Bufferizes long chains of inserted slices, as a wide concat makes.

#ifndef BATON_LIB_MEMORY_INSERTCHAINS_H
#define BATON_LIB_MEMORY_INSERTCHAINS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::baton {

/// Gives each one buffer, since upstream's analysis would take time in the
/// fourth power of its length.
void bufferizeInsertChains(func::FuncOp function);

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_INSERTCHAINS_H
