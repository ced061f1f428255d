// Finds the work after the all-reduces that each rank could do for some rows.

#include "RowRegion.h"
#include "baton/Dialect/Foreign.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

/// So many ops after an all-reduce decide its axis.
constexpr int kLookahead = 48;

bool shard::worksOnAnyRows(Operation *op, const OpAxes &axes,
                           SymbolicSizes &sizes) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (!axes.refusal.empty() || !actsOnlyThroughResults(op) ||
      isa_and_present<BatonDialect>(op->getDialect()) ||
      (loops && loops.hasIndexSemantics()))
    return false;
  auto divides = [&](Value value, const std::optional<Axis> &axis) {
    return axis && sizes.getSize(value, axis->dim)
                       .divideExactly(axis->outer * axis->inner);
  };
  return llvm::all_of_zip(op->getResults(), axes.results, divides) &&
         llvm::all_of(llvm::zip(op->getOperands(), axes.operands),
                      [&](const auto &entry) {
                        const auto &[value, axis] = entry;
                        return !axis || divides(value, axis);
                      });
}

bool RowRegion::follow(Operation *op, DenseMap<Value, Axis> &known) {
  auto *first = llvm::find_if(op->getOpOperands(), [&](OpOperand &operand) {
    return known.contains(operand.get());
  });
  if (first == op->getOpOperands().end() || op->getNumResults() == 0 ||
      uniformity.findOrigin(op->getResult(0)))
    return false;
  OpAxes found = followFromOperand(*first, known.at(first->get()), rows.sizes);
  if (!worksOnAnyRows(op, found, rows.sizes))
    return false;
  for (auto [operand, axis] : llvm::zip(op->getOperands(), found.operands))
    if (known.contains(operand) && axis != known.at(operand))
      return false;
  for (auto [result, axis] : llvm::zip(op->getResults(), found.results))
    known[result] = *axis;
  return true;
}

size_t RowRegion::countFollowers(Value sum, const Axis &axis) {
  DenseMap<Value, Axis> known = {{sum, axis}};
  Operation *op = sum.getDefiningOp();
  for (int step = 0; step < kLookahead && (op = op->getNextNode()); ++step)
    follow(op, known);
  return known.size() - 1;
}

SmallVector<Axis, 0> RowRegion::listAxes(Value sum) {
  SmallVector<Axis, 0> all;
  SmallVector<Polynomial> sizes = rows.sizes.getSizes(sum);
  // The last dimension runs along a row.
  for (auto [dim, size] :
       llvm::enumerate(ArrayRef(sizes).drop_back(sizes.size() > 1))) {
    all.push_back({static_cast<unsigned>(dim)});
    for (const Axis &factor : factors[size])
      all.push_back(factor.at(dim));
  }
  return all;
}

/// Among those that reach furthest it takes one that needs no copy, and else
/// the last, since the first is often a micro-batch's few rows.
void RowRegion::chooseAxis(Value sum) {
  std::pair<size_t, bool> best = {1, false};
  for (const Axis &axis : listAxes(sum)) {
    if (rows.countRows(sum, axis).asConstant().value_or(INT64_MAX) <
        rows.getWidth())
      continue;
    std::pair score(countFollowers(sum, axis), rows.isEven(sum, axis));
    if (score > best || (score == best && !best.second)) {
      best = score;
      axes[sum] = axis;
    }
  }
}

RowRegion::RowRegion(Block &block, RowBuilder &rows,
                     const Uniformity &uniformity)
    : rows(rows), uniformity(uniformity) {
  for (auto expand : block.getOps<tensor::ExpandShapeOp>())
    for (auto [dim, parts] :
         llvm::enumerate(expand.getReassociationIndices())) {
      Polynomial whole = rows.sizes.getSize(expand.getSrc(), dim), outer = 1;
      for (int64_t part : parts) {
        Polynomial next = outer * rows.sizes.getSize(expand, part);
        std::optional<Polynomial> inner = whole.divideExactly(next);
        if (inner && *inner != 0 &&
            !llvm::is_contained(factors[whole], Axis{0, outer, *inner}))
          factors[whole].push_back({0, outer, *inner});
        outer = next;
      }
    }
  for (Operation &op : block) {
    auto wait = dyn_cast<WaitOp>(op);
    auto post = wait ? wait.getTicket().getDefiningOp<AllReduceOp>() : nullptr;
    if (post && post->hasOneUse() && post.getReduction() == Reduction::Sum)
      chooseAxis(wait.getValue());
    else
      follow(&op, axes);
  }
}
