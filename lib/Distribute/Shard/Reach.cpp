// Follows a wish for parts backwards, through all the ops that serve only it.

#include "Reach.h"
#include "Choices.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

Reach::Reach(Operation *anchor, ArrayRef<Wish> wishes,
             const DenseSet<Operation *> &gone, SymbolicSizes &sizes,
             bool isShort)
    : anchor(anchor), gone(gone), sizes(sizes), isShort(isShort) {
  for (const auto &[value, part] : wishes)
    wish(value, part);
  for (Value operand : anchor->getOperands())
    if (!wished.contains(operand) && !wished.contains(anchor->getResult(0)))
      readWhole.insert(operand);
  // The last first, so that all that an op's users wish for is known.
  while (!pending.empty()) {
    auto *last = llvm::max_element(pending, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    Operation *op = *last;
    pending.erase(last);
    visit(op);
  }
}

void Reach::wish(Value value, const Part &part) {
  SmallVector<Part, 0> &parts = wished[value];
  if (llvm::is_contained(parts, part))
    return;
  parts.push_back(part);
  Operation *op = value.getDefiningOp();
  if (!op || isStoredWeight(value))
    cut.emplace_back(value, part);
  else if (!llvm::is_contained(pending, op))
    pending.push_back(op);
}

/// Each rank can keep its own heads of pages that start alike everywhere.
static bool ownsItsPages(ext::PagedAttentionOp op) {
  ml_program::GlobalStoreOp store = findStoreOfPages(op);
  SymbolTableCollection symbols;
  return store && isa<ub::PoisonAttr, SplatElementsAttr>(
                      store.getGlobalOp(symbols).getValueAttr());
}

bool Reach::isNeededWhole(Operation *op) const {
  if (op == anchor)
    return false;
  if (isShort && findMatrix(op))
    return true;
  ValueRange results = op->getResults();
  if (auto paged = dyn_cast<ext::PagedAttentionOp>(op)) {
    results = results.drop_front();
    if (!ownsItsPages(paged) || wished.lookup(results[0]).size() != 1)
      return true;
  }
  return llvm::any_of(results, [&](Value result) {
    return readWhole.contains(result) ||
           llvm::any_of(result.getUsers(), [&](Operation *user) {
             user = anchor->getBlock()->findAncestorOpInBlock(*user);
             return user != anchor && !replaced.contains(user) &&
                    !gone.contains(user);
           });
  });
}

/// Such an op is worth dividing even if its whole result is still needed.
static bool costsNothing(Operation *op) {
  return isa<tensor::EmptyOp, linalg::FillOp, tensor::CollapseShapeOp,
             tensor::ExpandShapeOp, tensor::CastOp>(op) ||
         dependsOnlyOnWeights(op->getResult(0));
}

void Reach::visit(Operation *op) {
  bool isReplaced = !isNeededWhole(op), isFree = costsNothing(op);
  SmallVector<std::pair<Wish, std::optional<Division>>, 0> found;
  for (OpResult result : op->getResults())
    for (const Part &part : wished.lookup(result)) {
      found.emplace_back(Wish(result, part), isReplaced || isFree
                                                 ? divide(result, part, sizes)
                                                 : std::nullopt);
      isReplaced &= found.back().second.has_value();
    }
  if (isReplaced)
    replaced.insert(op);
  auto paged = dyn_cast<ext::PagedAttentionOp>(op);
  for (auto &[own, division] : found) {
    if (!division || !(isReplaced || isFree)) {
      cut.push_back(own);
      continue;
    }
    for (auto [operand, part] :
         llvm::zip(op->getOperands(), division->operands))
      if (!part)
        readWhole.insert(operand);
      else if (!paged || operand != paged.getPages())
        wish(operand, *part);
    for (auto [read, part] : division->reads)
      wish(read.getTensor(), part);
    op->walk(
        [&](tensor::ExtractOp read) { readWhole.insert(read.getTensor()); });
    made.emplace_back(own, std::move(*division));
  }
}

const Division *Reach::findDivision(Value value, const Part &part) const {
  for (const auto &[own, division] : made)
    if (own.first == value && own.second == part)
      return &division;
  return nullptr;
}
