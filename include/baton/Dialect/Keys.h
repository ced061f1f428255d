// The keys that offloads write and reloads read.

#ifndef BATON_DIALECT_KEYS_H
#define BATON_DIALECT_KEYS_H

#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Keys that start so are the compiler's, and are never captured.
constexpr StringLiteral kInternalKeyPrefix = "baton.";

/// Those of an offload or a reload on tensors; none for any other op.
SmallVector<StringAttr> getKeys(Operation *op);

/// Visits `root`, the ops in it, and those of the functions that they call.
void forEachReachable(Operation *root, SymbolTableCollection &symbols,
                      function_ref<void(Operation *)> visit);

} // namespace mlir::baton

#endif // BATON_DIALECT_KEYS_H
