// Settles what a run's micro-batches do to its state.

#include "SplitState.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/State.h"

using namespace mlir;
using namespace mlir::baton;

LogicalResult baton::splitState(ModuleOp module, const AxisAnalysis &analysis) {
  DenseSet<Operation *> storesOfPages;
  for (Operation *op : llvm::make_first_range(analysis.ops)) {
    auto attention = dyn_cast<ext::PagedAttentionOp>(op);
    if (!attention)
      continue;
    Operation *store = findStoreOfPages(attention);
    if (!store)
      return emitError(op->getLoc(),
                       "micro-batches can share pages only in a mutable global "
                       "that this op alone uses; use one micro-batch");
    storesOfPages.insert(store);
  }
  MLIRContext *context = module.getContext();
  for (auto [global, load, store] : findState(module)) {
    const auto *carrier = analysis.carriers.find(load);
    if (carrier == analysis.carriers.end()) {
      if (!storesOfPages.contains(store))
        store->setAttr(attr::kOnce, UnitAttr::get(context));
      continue;
    }
    const Axis &axis = carrier->second;
    if (axis.outer != 1)
      return emitError(store.getLoc())
             << "each micro-batch needs its own stretch of @"
             << global.getName()
             << ", but the batch is merged there with a dimension before it; "
                "keep the two apart, or use one micro-batch";
    int64_t total = cast<ShapedType>(global.getType()).getDimSize(axis.dim);
    global->setAttr(attr::kBatch, BatchAttr::get(context, axis.dim, 1));
    global->setAttr(attr::kRows, RowsAttr::get(context, 0, total));
    global.setType(load.getType());
  }
  return success();
}
