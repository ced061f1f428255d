// Finds the uses of symbols, which upstream cannot in an unregistered op's
// region.

#ifndef BATON_LIB_IMPORT_SYMBOLUSERS_H
#define BATON_LIB_IMPORT_SYMBOLUSERS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

using SymbolUsers = DenseMap<StringAttr, SmallVector<Operation *>>;

/// Each symbol's users are in program order.
inline SymbolUsers findSymbolUsers(ModuleOp module) {
  SymbolUsers users;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    op->getAttrDictionary().walk([&](SymbolRefAttr reference) {
      users[reference.getRootReference()].push_back(op);
    });
  });
  return users;
}

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_SYMBOLUSERS_H
