// Offloads the activations that wait long for their next use.

#include "Spills.h"
#include "baton/Analysis/Cost.h"
#include "baton/Dialect/Keys.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::baton;

/// One step hides each copy, and the memory is free for those between.
constexpr size_t kLeastSteps = 4;

static bool isView(Operation *op) {
  return isa<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::ExtractSliceOp>(op);
}

static bool isStep(Operation *op) {
  return (isa<GemmOp, ConvolutionOp, ExternalOp, tensor::InsertSliceOp>(op) ||
          op->getNumRegions() > 0) &&
         !isa<linalg::FillOp>(op);
}

/// Makes each view anew for each user, so that only the tensor itself is live
/// in between.
static void sinkViews(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    if (!isView(&op))
      continue;
    for (OpOperand &use : llvm::make_early_inc_range(op.getUses())) {
      OpBuilder builder(body.findAncestorOpInBlock(*use.getOwner()));
      use.set(builder.clone(op)->getResult(0));
    }
    op.erase();
  }
}

namespace {
/// The longest time for which a tensor is not used.
struct Gap {
  Value value;
  /// The steps that come before its two ends.
  size_t begin = 0;
  size_t end = 0;
  Operation *nextUser = nullptr;

  double getWorth() const {
    return estimateBytes(value.getType()) * static_cast<double>(end - begin);
  }
};
} // namespace

static std::optional<Gap>
findGap(Value value, const DenseMap<Operation *, size_t> &stepsBefore) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !getRuntimeTypeName(type.getElementType()))
    return std::nullopt;
  Block *body = value.getParentBlock();
  SmallVector<Operation *> users = {value.getDefiningOp()};
  for (Operation *user : value.getUsers()) {
    // Results and messages are in the runtime's buffers whatever is done here.
    if (isa<func::ReturnOp>(user) || (isa<BatonDialect>(user->getDialect()) &&
                                      !isa<DestinationStyleOpInterface>(user)))
      return std::nullopt;
    if (!isa<tensor::DimOp>(user))
      users.push_back(body->findAncestorOpInBlock(*user));
  }
  llvm::sort(users,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  Gap longest{value};
  for (auto [last, next] : llvm::zip(users, llvm::drop_begin(users)))
    if (Gap gap{value, stepsBefore.at(last), stepsBefore.at(next), next};
        gap.end - gap.begin > longest.end - longest.begin)
      longest = gap;
  if (longest.end - longest.begin <= kLeastSteps)
    return std::nullopt;
  return longest;
}

void baton::spillActivations(func::FuncOp stage, double share) {
  if (share == 0)
    return;
  Block &body = stage.front();
  sinkViews(body);
  SmallVector<Operation *> steps;
  DenseMap<Operation *, size_t> stepsBefore;
  for (Operation &op : body) {
    stepsBefore[&op] = steps.size();
    if (isStep(&op))
      steps.push_back(&op);
  }
  SmallVector<Gap> gaps;
  for (Operation *step : steps)
    for (Value result : step->getResults())
      if (std::optional<Gap> gap = findGap(result, stepsBefore))
        gaps.push_back(*gap);
  llvm::stable_sort(gaps, [](const Gap &a, const Gap &b) {
    return a.getWorth() > b.getWorth();
  });
  gaps.truncate(
      static_cast<size_t>(std::ceil(share * static_cast<double>(gaps.size()))));

  for (auto [number, gap] : llvm::enumerate(gaps)) {
    ImplicitLocOpBuilder b(gap.value.getLoc(), stage.getContext());
    StringAttr key =
        b.getStringAttr(kInternalKeyPrefix + "spill." + Twine(number));
    b.setInsertionPointAfterValue(gap.value);
    Operation *offload = OffloadOp::create(b, b.getArrayAttr(key), gap.value);
    b.setInsertionPoint(steps[gap.end - 1]);
    Value ticket = ReloadOp::create(
        b, b.getType<TicketType>(cast<RankedTensorType>(gap.value.getType())),
        key);
    b.setInsertionPoint(gap.nextUser);
    auto wait = WaitOp::create(b, ticket);
    gap.value.replaceUsesWithIf(wait.getValue(), [&](OpOperand &use) {
      return use.getOwner() != offload &&
             wait->isBeforeInBlock(body.findAncestorOpInBlock(*use.getOwner()));
    });
  }
}
