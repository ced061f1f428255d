// Finds the mutable globals of a program that has been imported.

#include "baton/Dialect/State.h"
#include "baton/Dialect/Program.h"

using namespace mlir;
using namespace mlir::baton;

SmallVector<State> baton::findState(Operation *root) {
  DenseMap<Attribute, ml_program::GlobalLoadOp> loads;
  root->walk(
      [&](ml_program::GlobalLoadOp load) { loads[load.getGlobal()] = load; });
  SymbolTableCollection symbols;
  SmallVector<State> all;
  root->walk([&](ml_program::GlobalStoreOp store) {
    all.push_back(
        {store.getGlobalOp(symbols), loads.lookup(store.getGlobal()), store});
  });
  return all;
}

ml_program::GlobalStoreOp baton::findStoreOfPages(ext::PagedAttentionOp op) {
  auto load = op.getPages().getDefiningOp<ml_program::GlobalLoadOp>();
  if (!load || !load->hasOneUse() || !op.getResult(0).hasOneUse())
    return nullptr;
  auto store =
      dyn_cast<ml_program::GlobalStoreOp>(*op.getResult(0).user_begin());
  return store && store.getGlobal() == load.getGlobal() ? store : nullptr;
}

bool baton::needsMicrobatchOrder(Operation *op) {
  return op->hasAttr(attr::kOnce) || isa<ext::PagedAttentionOp>(op);
}
