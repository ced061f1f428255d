// Finds the ways to split a product over ranks, and the cheapest of them.

#include "Choices.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;

static bool isMatrixOfWeights(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.hasStaticShape() && type.getNumElements() > 0 &&
         llvm::count_if(type.getShape(),
                        [](int64_t size) { return size > 1; }) > 1 &&
         dependsOnlyOnWeights(value);
}

static bool isSplat(Value value) {
  SplatElementsAttr splat;
  return matchPattern(value, m_Constant(&splat));
}

/// A mask or a rotation is a matrix that is made from nothing.
static bool comesFromStoredWeight(Value value) {
  SetVector<Operation *> ops;
  (void)dependsOnlyOnWeights(value, &ops);
  return isStoredWeight(value) || llvm::any_of(ops, [](Operation *op) {
           return containsAny(op, [](Operation *inner) {
             return llvm::any_of(inner->getOperands(), isStoredWeight);
           });
         });
}

/// The operands with an axis that the result lacks.
static SmallVector<Value> listForeignCandidates(Operation *op) {
  std::optional<AxisRule> rule = findAxisRule(op);
  SmallVector<Value> found;
  if (!rule || op->getNumResults() != 1 || !getTensorType(op->getResult(0)) ||
      !actsOnlyThroughResults(op))
    return found;
  for (auto [port, operand] : llvm::enumerate(op->getOperands()))
    if (llvm::any_of(rule->getDims(port), [&](const AxisRule::Dim &dim) {
          return !llvm::is_contained(rule->getDims(rule->getResultPort(0)),
                                     dim);
        }))
      found.push_back(operand);
  return found;
}

static SmallVector<Value> listCandidates(Operation *op) {
  if (auto routed = dyn_cast<ext::RoutedMatmulOp>(op))
    return {routed.getWeights()};
  if (isForeign(op))
    return listForeignCandidates(op);
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  if (!loops || op->getNumResults() != 1)
    return {};
  if (loops.getNumReductionLoops() > 0)
    return loops.getNumDpsInputs() >= 2 ? loops.getDpsInputs()
                                        : SmallVector<Value>();
  Value element = loops.getBlock()->getTerminator()->getOperand(0);
  if (auto widening = element.getDefiningOp<arith::ExtFOp>())
    element = widening.getIn();
  auto read = element.getDefiningOp<tensor::ExtractOp>();
  if (read && read->getParentOp() == op && read->hasOneUse() &&
      read.getType().isFloat() &&
      !getElementTypeOrSelf(op->getResult(0)).isFloat(8) &&
      read.getIndices().size() == 2 &&
      loops.getIndexingMapsArray().back().isPermutation())
    return {read.getTensor()};
  return {};
}

Value shard::findMatrix(Operation *op) {
  for (Value candidate : listCandidates(op))
    if (isMatrixOfWeights(candidate) && comesFromStoredWeight(candidate) &&
        !dependsOnlyOnWeights(op->getResult(0)))
      return candidate;
  return {};
}

/// Whether it adds products of its inputs, in a type that needs no rounding
/// after the ranks' sums are added.
static bool isPlainProduct(linalg::LinalgOp op) {
  auto isElement = [](Value factor) {
    while (isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(
        factor.getDefiningOp()))
      factor = factor.getDefiningOp()->getOperand(0);
    return isa<BlockArgument>(factor);
  };
  Value total = op.getRegionOutputArgs()[0];
  Operation *sum =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (op.getNumDpsInputs() != 2 || op.hasIndexSemantics() ||
      !isMemoryEffectFree(op) ||
      !isa_and_present<arith::AddFOp, arith::AddIOp>(sum) ||
      !total.hasOneUse() || *total.user_begin() != sum ||
      !total.getType().isIntOrFloat() ||
      (total.getType().getIntOrFloatBitWidth() != 32 &&
       total.getType().getIntOrFloatBitWidth() != 64) ||
      !op.getIndexingMapsArray().back().isProjectedPermutation())
    return false;
  Operation *product =
      sum->getOperand(sum->getOperand(0) == total).getDefiningOp();
  return isa_and_present<arith::MulFOp, arith::MulIOp>(product) &&
         llvm::all_of(product->getOperands(), isElement) &&
         llvm::none_of(op.getBlock()->getArguments(),
                       std::mem_fn(&BlockArgument::use_empty));
}

bool shard::canBuild(const Reach &reach) {
  auto isStatic = [](const Axis &axis) {
    return (axis.outer * axis.inner).asConstant().has_value();
  };
  for (const auto &[wish, division] : reach.made)
    if (auto op = wish.first.getDefiningOp<linalg::LinalgOp>();
        op && op.hasIndexSemantics() && !isStatic(*division.axes.factor))
      return false;
  return llvm::all_of(reach.cut, [&](const Wish &wish) {
    return isStatic(wish.second.axis) &&
           !cast<ShapedType>(wish.first.getType())
                .isDynamicDim(wish.second.axis.dim);
  });
}

namespace {
class Chooser {
public:
  Chooser(Operation *op, const Machine &machine,
          const DenseSet<Operation *> &gone, SymbolicSizes &sizes)
      : op(op), rule(*findAxisRule(op)), machine(machine), gone(gone),
        sizes(sizes) {}

  std::optional<Choice> run();

private:
  double countElements(Value value) { return estimateElements(value, sizes); }
  double estimateWork(Operation *other) {
    return shard::estimateWork(other, sizes);
  }
  double estimateJoin(Value result);
  void judge(Choice &choice);
  bool canAddUp(unsigned factor);
  std::optional<Choice> tryLoop(const Part &loop, bool isReduced);

  Operation *op;
  AxisRule rule;
  const Machine &machine;
  const DenseSet<Operation *> &gone;
  SymbolicSizes &sizes;
};
} // namespace

/// The cost model takes every `?` to be alike, even one that is a product of
/// two.
double shard::estimateWork(Operation *op, SymbolicSizes &sizes) {
  Value result = op->getResults().back();
  if (dependsOnlyOnWeights(result))
    return 0;
  return estimateCost(op) * estimateElements(result, sizes) /
         std::max(
             estimateElements(cast<ShapedType>(result.getType()).getShape()),
             1.0);
}

double shard::estimateBytes(Value tensor, SymbolicSizes &sizes) {
  return estimateElements(tensor, sizes) *
         static_cast<double>(getElementBytes(getElementTypeOrSelf(tensor)));
}

double Chooser::estimateJoin(Value result) {
  auto width = static_cast<double>(machine.width);
  double bytes = estimateBytes(result, sizes);
  return machine.linkPerByte * (kLatencyBytes + bytes * (width - 1) / width) +
         kCopyCost * countElements(result);
}

/// The op after `op`, if it may be linear in that one's result.
static Operation *findOnlyUser(Operation *op) {
  Operation *user = op->hasOneUse() ? *op->user_begin() : nullptr;
  return isa_and_present<linalg::LinalgOp, tensor::CollapseShapeOp,
                         tensor::ExpandShapeOp>(user) &&
                 !findMatrix(user)
             ? user
             : nullptr;
}

static bool followsRoutedRows(Operation *op, int steps) {
  return isa<ext::RoutedMatmulOp>(op) ||
         (steps > 0 && llvm::any_of(op->getOperands(), [&](Value operand) {
            Operation *maker = operand.getDefiningOp();
            return maker && findOnlyUser(maker) == op &&
                   followsRoutedRows(maker, steps - 1);
          }));
}

/// Whether its result is added to that of routed experts, as a shared expert's
/// is. Their all-reduce then serves both.
static bool joinsRoutedSum(Operation *op) {
  constexpr int kSteps = 8;
  for (int step = 0; step < kSteps && (op = findOnlyUser(op)); ++step)
    if (followsRoutedRows(op, kSteps))
      return true;
  return false;
}

void Chooser::judge(Choice &choice) {
  Value result = op->getResult(0);
  // An all-reduce moves twice what an all-gather does.
  double joins = !choice.isReduced ? 1 : joinsRoutedSum(op) ? 0 : 2;
  choice.gain = -estimateJoin(result) * joins;
  if (choice.isReduced)
    choice.gain += estimateWork(op) * (1 - choice.loop.getShare());
  for (Operation *other : choice.reach.replaced) {
    choice.gain += estimateWork(other);
    // Any other product would need a collective of its own.
    if (other != op && findMatrix(other))
      choice.gain += estimateJoin(other->getResult(0));
  }
  for (const auto &[wish, division] : choice.reach.made)
    choice.gain -=
        estimateWork(wish.first.getDefiningOp()) * wish.second.getShare();
  for (const auto &[value, part] : choice.reach.cut)
    if (!dependsOnlyOnWeights(value))
      choice.gain -= kCopyCost * countElements(value) * part.getShare();
    // Each rank would read all of it, and then keep its part decoded.
    else if (!isStoredWeight(value) && !isSplat(value))
      choice.gain -= estimateWork(op) * countElements(value) /
                     countElements(findMatrix(op));
}

bool Chooser::canAddUp(unsigned factor) {
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return rule.getFactor(factor).kind == AxisRule::Kind::Reduced &&
           linalg::isReductionIterator(loops.getIteratorTypesArray()[factor]) &&
           isPlainProduct(loops);
  Type element = getElementTypeOrSelf(op->getResult(0));
  return rule.getFactor(factor).kind == AxisRule::Kind::Summed &&
         element.isIntOrFloat() && element.getIntOrFloatBitWidth() >= 32;
}

std::optional<Choice> Chooser::tryLoop(const Part &loop, bool isReduced) {
  // Zeros in the padding add nothing to a plain product alone.
  if (isReduced && isForeign(op) && loop.isPadded(machine.width))
    return std::nullopt;
  SmallVector<std::optional<Part>, 0> parts;
  SmallVector<Wish, 0> wishes;
  unsigned first = isReduced ? 0 : rule.getResultPort(0);
  unsigned count = !isReduced ? 1 : isForeign(op) ? op->getNumOperands() : 2;
  for (unsigned port : llvm::seq(first, first + count)) {
    ArrayRef<AxisRule::Dim> dims = rule.getDims(port);
    auto places = llvm::filter_to_vector(
        llvm::seq<unsigned>(dims.size()), [&](unsigned dim) {
          return llvm::is_contained(dims[dim], loop.axis.dim);
        });
    if (places.empty() && isReduced && isForeign(op)) {
      parts.emplace_back();
      continue;
    }
    Value value = rule.getValue(port);
    if (places.size() != 1 || dims[places[0]].size() != 1 ||
        cast<ShapedType>(value.getType()).isDynamicDim(places[0]))
      return std::nullopt;
    parts.emplace_back(
        wishes.emplace_back(value, loop.at(loop.axis.at(places[0]))).second);
  }
  Reach far(op, wishes, gone, sizes);
  Choice choice{loop, isReduced, parts,
                machine.hints.countFollowed(far) >= 0
                    ? std::move(far)
                    : Reach(op, wishes, gone, sizes, /*isShort=*/true)};
  choice.followed = machine.hints.countFollowed(choice.reach);
  if (choice.followed < 0 || !canBuild(choice.reach) ||
      (!isReduced && !choice.reach.replaced.contains(op)))
    return std::nullopt;
  judge(choice);
  return choice;
}

/// The even split first, and then each other size of a rank's part, in the
/// largest units that give it.
static SmallVector<Part, 0> listParts(unsigned loop, int64_t size,
                                      int64_t width) {
  SmallVector<Part, 0> parts;
  auto add = [&](int64_t count) {
    Part part = Part::ofDim(loop, size, count, width);
    if (count > 1 && size % count == 0 && !llvm::is_contained(parts, part))
      parts.push_back(part);
  };
  add(width);
  SmallVector<int64_t> large;
  for (int64_t count = 1; count * count <= size; ++count)
    if (size % count == 0) {
      add(count);
      large.push_back(size / count);
    }
  llvm::for_each(llvm::reverse(large), add);
  return parts;
}

std::optional<Choice> Chooser::run() {
  Value matrix = findMatrix(op);
  unsigned port = llvm::find(op->getOperands(), matrix) - op->operand_begin();
  std::map<unsigned, int64_t> loops;
  for (auto [dim, size] :
       llvm::zip(rule.getDims(port), getTensorType(matrix).getShape()))
    if (dim.size() == 1)
      loops[dim[0]] = size;
  std::optional<Choice> best;
  for (auto [loop, size] : loops) {
    bool isReduced = rule.getFactor(loop).kind != AxisRule::Kind::Parallel;
    if (size < 2 || (isReduced && !canAddUp(loop)))
      continue;
    for (const Part &part : listParts(loop, size, machine.width)) {
      std::optional<Choice> choice = tryLoop(part, isReduced);
      if (!choice)
        continue;
      bool isIdeal =
          !part.isPadded(machine.width) &&
          llvm::all_of(llvm::make_first_range(choice->reach.cut),
                       [](Value value) {
                         return isStoredWeight(value) || isSplat(value);
                       });
      if (!best || std::pair(choice->followed, choice->gain) >
                       std::pair(best->followed, best->gain))
        best.emplace(std::move(*choice));
      if (isIdeal)
        break;
    }
  }
  return best;
}

std::optional<Choice> shard::choose(Operation *op, const Machine &machine,
                                    const DenseSet<Operation *> &gone,
                                    SymbolicSizes &sizes) {
  return Chooser(op, machine, gone, sizes).run();
}
