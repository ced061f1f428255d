// The ops that an adaptor runs on, as they were before it ran.

#include "Siblings.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/Threading.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace mlir::baton;

static SmallVector<Operation *> getChildren(Operation *parent) {
  SmallVector<Operation *> children;
  for (Region &region : parent->getRegions())
    for (Operation &child : region.getOps())
      children.push_back(&child);
  return children;
}

static StringAttr getSymbolName(Operation *op) {
  return op->getAttrOfType<StringAttr>(SymbolTable::getSymbolAttrName());
}

Siblings::Siblings(Operation *parent, const Surroundings &outer,
                   ConstantDigests &constants)
    : parent(parent), outer(outer), constants(constants),
      shell(
          Snapshot::take(parent, constants, Snapshot::Depth::WithoutRegions)) {
  for (Operation *op : getChildren(parent))
    siblings.push_back({op});
  for (Sibling &sibling : siblings) {
    byOp[sibling.op] = &sibling;
    if (StringAttr name = getSymbolName(sibling.op))
      byName[name] = &sibling;
  }
  parallelForEach(parent->getContext(), siblings, [&](Sibling &sibling) {
    if (getSymbolName(sibling.op) ||
        sibling.op->hasTrait<OpTrait::IsIsolatedFromAbove>())
      sibling.snapshot = Snapshot::take(sibling.op, constants);
    if (sibling.snapshot)
      sibling.references = sibling.snapshot->getReferencedSymbols();
    sibling.isCallable = isa<CallableOpInterface>(sibling.op);
  });
}

const Snapshot *Siblings::claim(Operation *op, Surroundings &surroundings) {
  Sibling *own = byOp.lookup(op);
  if (!own || !own->snapshot || !shell)
    return nullptr;
  own->claimed = true;
  Hasher hasher;
  hasher.add(outer.digest).add(shell->content.digest);
  surroundings.contents = outer.contents;
  surroundings.contents.push_back(&shell->content);
  SetVector<StringAttr> names = own->references;
  for (size_t i = 0; i < names.size(); ++i) {
    Sibling *other = byName.lookup(names[i]);
    if (!other || other == own)
      continue;
    if (!other->snapshot)
      return nullptr;
    hasher.add(other->snapshot->content.digest);
    surroundings.contents.push_back(&other->snapshot->content);
    // A pass may not look into a callee, so its callees do not matter.
    if (!other->isCallable)
      names.insert_range(other->references);
  }
  surroundings.digest = hasher.finish();
  surroundings.symbols.insert_range(names);
  return &*own->snapshot;
}

bool Siblings::isRestUnchanged() const {
  auto isSame = [](const Snapshot &before, std::optional<Snapshot> after) {
    return after && after->content == before.content;
  };
  return shell &&
         isSame(*shell, Snapshot::take(parent, constants,
                                       Snapshot::Depth::WithoutRegions)) &&
         std::ranges::equal(getChildren(parent), siblings, {}, {},
                            &Sibling::op) &&
         llvm::all_of(siblings, [&](const Sibling &sibling) {
           return sibling.claimed || !sibling.snapshot ||
                  isSame(*sibling.snapshot,
                         Snapshot::take(sibling.op, constants));
         });
}
