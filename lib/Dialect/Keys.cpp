// The keys that offloads write and reloads read.

#include "baton/Dialect/Keys.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::baton;

SmallVector<StringAttr> baton::getKeys(Operation *op) {
  if (auto offload = dyn_cast<OffloadOp>(op))
    return llvm::to_vector(offload.getKeys().getAsRange<StringAttr>());
  if (auto reload = dyn_cast<ReloadOp>(op))
    return {reload.getKeyAttr()};
  return {};
}

void baton::forEachReachable(Operation *root, SymbolTableCollection &symbols,
                             function_ref<void(Operation *)> visit) {
  SetVector<Operation *> bodies;
  bodies.insert(root);
  for (size_t i = 0; i < bodies.size(); ++i)
    bodies[i]->walk([&](Operation *op) {
      if (auto call = dyn_cast<func::CallOp>(op))
        bodies.insert(
            symbols.lookupNearestSymbolFrom(op, call.getCalleeAttr()));
      visit(op);
    });
}
