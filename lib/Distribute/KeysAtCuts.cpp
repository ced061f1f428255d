// What offloads and reloads mean for the cuts between stages.

#include "KeysAtCuts.h"
#include "baton/Dialect/Keys.h"

using namespace mlir;
using namespace mlir::baton;

SmallVector<std::pair<size_t, size_t>>
baton::findKeySpans(ArrayRef<Operation *> ops) {
  SmallVector<std::pair<size_t, size_t>> spans;
  DenseMap<Attribute, size_t> earliest;
  SymbolTableCollection symbols;
  for (size_t position = 0; position < ops.size(); ++position)
    forEachReachable(ops[position], symbols, [&](Operation *op) {
      for (StringAttr key : getKeys(op)) {
        size_t &first = earliest.try_emplace(key, position).first->second;
        if (isa<ReloadOp>(op))
          spans.emplace_back(first, position);
        else if (op == ops[position])
          first = position;
      }
    });
  return spans;
}

void baton::hideSupersededKeys(ArrayRef<Operation *> ops,
                               ArrayRef<size_t> bounds) {
  // A function that several stages call has to keep its keys.
  DenseSet<Attribute> called;
  SymbolTableCollection symbols;
  for (Operation *root : ops)
    forEachReachable(root, symbols, [&](Operation *op) {
      if (!root->isAncestor(op))
        called.insert_range(getKeys(op));
    });
  DenseSet<Attribute> later;
  auto rename = [&](StringAttr key) -> Attribute {
    if (!later.contains(key) || called.contains(key))
      return key;
    return StringAttr::get(key.getContext(),
                           kInternalKeyPrefix + "superseded." + key.strref());
  };
  for (size_t stage = bounds.size() - 1; stage-- > 0;) {
    SmallVector<StringAttr> own;
    for (Operation *root :
         ops.slice(bounds[stage], bounds[stage + 1] - bounds[stage])) {
      if (isa<OffloadOp>(root))
        own.append(getKeys(root));
      root->walk([&](Operation *op) {
        SmallVector<Attribute> keys = llvm::map_to_vector(getKeys(op), rename);
        if (auto offload = dyn_cast<OffloadOp>(op))
          offload.setKeysAttr(ArrayAttr::get(op->getContext(), keys));
        else if (auto reload = dyn_cast<ReloadOp>(op))
          reload.setKeyAttr(cast<StringAttr>(keys.front()));
      });
    }
    later.insert_range(own);
  }
}
