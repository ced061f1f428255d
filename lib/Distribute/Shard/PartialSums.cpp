// Adds up what the ranks have summed apart, where that moves the fewest bytes.

#include "PartialSums.h"
#include "Choices.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/TensorBuilder.h"
#include "baton/Dialect/Utils.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

/// Whether the op gives the sum of what it gives for each rank's `terms`. A
/// rounding passes only if no two ranks have a part of one element.
static bool isLinear(linalg::LinalgOp op, ArrayRef<Value> terms,
                     bool &isDisjoint) {
  DenseSet<Value> linear;
  for (OpOperand *input : op.getDpsInputOperands())
    if (llvm::is_contained(terms, input->get()))
      linear.insert(op.getMatchingBlockArgument(input));
  Value init = op.getDpsInits()[0];
  if (op->getNumResults() != 1 || llvm::is_contained(terms, init) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return false;
  if (op.getNumReductionLoops() > 0) {
    if (!startsFromZero(init))
      return false;
    linear.insert(op.getRegionOutputArgs()[0]);
  }
  for (Operation &step : op.getBlock()->without_terminator()) {
    auto count =
        llvm::count_if(getOperandsAndCaptures(&step),
                       [&](Value operand) { return linear.contains(operand); });
    if (count == 0)
      continue;
    bool isWide =
        step.getNumResults() == 1 && !step.getResult(0).getType().isFloat(16);
    bool scales = isa<arith::MulFOp>(step) && count == 1 &&
                  step.getOperand(0) != step.getOperand(1) &&
                  (isWide || isDisjoint);
    bool rounds = isa<arith::TruncFOp>(step) && isDisjoint;
    if (isa<arith::AddFOp, arith::SubFOp>(step) && count == 2 && isWide)
      isDisjoint = false;
    else if (!scales && !rounds && !isa<arith::NegFOp, arith::ExtFOp>(step))
      return false;
    linear.insert(step.getResult(0));
  }
  return linear.contains(op.getBlock()->getTerminator()->getOperand(0));
}

namespace {
class Placer {
public:
  Placer(ModuleOp module, PartialSums sums)
      : sizes(module), sums(std::move(sums)) {}

  void run(Block &block);

private:
  struct Choice {
    double bytes = 0;
    SmallVector<Value> places;
  };

  Choice chooseHere(Value value);
  void visit(Operation &op);

  SymbolicSizes sizes;
  PartialSums sums;
  /// What differs between the ranks even once the sums are added up.
  DenseSet<Value> parts;
  /// For each sum that no linear op has taken: where to add up all that is in
  /// it.
  llvm::MapVector<Value, Choice> open;
};
} // namespace

Placer::Choice Placer::chooseHere(Value value) {
  return {kLatencyBytes + estimateBytes(value, sizes), {value}};
}

void Placer::visit(Operation &op) {
  Value result = op.getNumResults() == 1 ? op.getResult(0) : nullptr;
  if (result && sums.contains(result)) {
    open[result] = chooseHere(result);
    return;
  }
  // Each rank's term would meet another factor.
  if (!isa<AllGatherOp, tensor::DimOp>(op) &&
      llvm::any_of(getOperandsAndCaptures(&op),
                   [&](Value operand) { return parts.contains(operand); }))
    return parts.insert_range(op.getResults());
  if (!result)
    return;
  auto terms =
      llvm::filter_to_vector(ValueRange(op.getOperands()), [&](Value operand) {
        return open.contains(operand) && operand.hasOneUse();
      });
  bool isDisjoint = llvm::all_of(terms, [&](Value term) { return sums[term]; });
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (terms.empty() ||
      !(loops ? isLinear(loops, terms, isDisjoint)
              : isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op)))
    return;
  Choice earlier, here = chooseHere(result);
  for (Value term : terms) {
    earlier.bytes += open[term].bytes;
    earlier.places.append(std::exchange(open[term].places, {}));
  }
  sums[result] = isDisjoint;
  bool canReduce = !getElementTypeOrSelf(result).isFloat(8);
  open[result] = canReduce && here.bytes < earlier.bytes ? here : earlier;
}

void Placer::run(Block &block) {
  auto entry = cast<func::FuncOp>(block.getParentOp());
  for (BlockArgument argument : block.getArguments())
    for (StringRef name : {attr::kPart, attr::kRankIndex})
      if (entry.getArgAttr(argument.getArgNumber(), name))
        parts.insert(argument);
  for (Operation &op : block)
    visit(op);
  for (const auto &[sum, choice] : open)
    for (Value place : choice.places) {
      TensorBuilder b(place.getLoc());
      b.setInsertionPointAfterValue(place);
      auto post = AllReduceOp::create(
          b, b.getType<TicketType>(cast<RankedTensorType>(place.getType())),
          Reduction::Sum, place);
      place.replaceAllUsesExcept(WaitOp::create(b, post).getValue(), post);
    }
}

void shard::placeAllReduces(Block &block, PartialSums sums) {
  Placer(block.getParentOp()->getParentOfType<ModuleOp>(), std::move(sums))
      .run(block);
}
