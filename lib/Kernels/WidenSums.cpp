// Makes sums and products of narrow floats accumulate in f32, and round once.

#include "baton/Dialect/Program.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {
#define GEN_PASS_DEF_WIDENSUMSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static bool isNarrow(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isFloat() && element.getIntOrFloatBitWidth() < 32;
}

static Value convertScalar(ImplicitLocOpBuilder &b, Value value, Type type) {
  return convertScalarToDtype(b, b.getLoc(), value, type, false);
}

static Value convertTensor(ImplicitLocOpBuilder &b, Value tensor,
                           Type element) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), tensor);
  Value empty = tensor::EmptyOp::create(b, sizes, element);
  Value result;
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    result = linalg::FillOp::create(b, convertScalar(b, fill.value(), element),
                                    empty)
                 .getResult(0);
  else
    result = linalg::GenericOp::create(
                 b, empty.getType(), tensor, empty,
                 SmallVector(2, b.getMultiDimIdentityMap(sizes.size())),
                 SmallVector(sizes.size(), utils::IteratorType::parallel),
                 [&](OpBuilder &, Location, ValueRange in) {
                   linalg::YieldOp::create(b, convertScalar(b, in[0], element));
                 })
                 .getResult(0);
  return b.createOrFold<tensor::CastOp>(
      cast<ShapedType>(tensor.getType()).clone(element), result);
}

static bool rounds(Operation *op) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
             math::FmaOp>(op);
}

/// The ops of the body that compute a new value from `total`, and the products
/// that they add, which a GEMM does not round either. Empty if none rounds.
static SetVector<Operation *> findAccumulation(BlockArgument total) {
  SetVector<Operation *> steps;
  bool anyRounds = false;
  for (Operation &op : total.getOwner()->without_terminator()) {
    if (!op.hasTrait<OpTrait::Elementwise>() || op.getNumResults() != 1 ||
        op.getResultTypes()[0] != total.getType() ||
        llvm::none_of(op.getOperands(), [&](Value operand) {
          return operand == total || steps.contains(operand.getDefiningOp());
        }))
      continue;
    anyRounds |= rounds(&op);
    for (Value operand : op.getOperands())
      if (auto product = operand.getDefiningOp<arith::MulFOp>();
          product && isa<arith::AddFOp, arith::SubFOp>(op) &&
          product->getBlock() == op.getBlock())
        steps.insert(product);
    steps.insert(&op);
  }
  return anyRounds ? steps : SetVector<Operation *>();
}

static void widen(linalg::GenericOp op, OpOperand &init) {
  BlockArgument total = op.getMatchingBlockArgument(&init);
  Type narrow = total.getType();
  if (!isNarrow(narrow) || op.getMatchingIndexingMap(&init).isPermutation())
    return;
  SetVector<Operation *> steps = findAccumulation(total);
  if (steps.empty())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type wide = b.getF32Type();
  init.set(convertTensor(b, init.get(), wide));

  // Whatever else uses a value that is wide now gets it rounded.
  DenseMap<Value, Value> unrounded;
  auto makeWide = [&](Value value, Type type) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    value.setType(type);
    b.setInsertionPointAfterValue(value);
    Value rounded = isa<TensorType>(type) ? convertTensor(b, value, narrow)
                                          : convertScalar(b, value, narrow);
    unrounded[rounded] = value;
    for (OpOperand *use : uses)
      use->set(rounded);
  };
  auto takeWide = [&](OpOperand &use) {
    b.setInsertionPoint(use.getOwner());
    Value known = unrounded.lookup(use.get());
    use.set(known ? known : convertScalar(b, use.get(), wide));
  };
  makeWide(total, wide);
  for (Operation *step : steps) {
    for (OpOperand &use : step->getOpOperands())
      if (use.get().getType() == narrow)
        takeWide(use);
    makeWide(step->getResult(0), wide);
  }
  OpResult result = op.getTiedOpResult(&init);
  takeWide(
      op.getBody()->getTerminator()->getOpOperand(result.getResultNumber()));
  makeWide(result, init.get().getType());
}

/// Whether `value` is `total` plus something that does not depend on it.
/// `carriers` gains the values on the way.
static bool addsTo(Value total, Value value, DenseSet<Value> &carriers) {
  Operation *op = value.getDefiningOp();
  if (value == total || carriers.contains(value))
    return true;
  if (!op || op->getNumResults() != 1 ||
      !total.getParentRegion()->isAncestor(op->getParentRegion()))
    return false;
  auto adds = [&](Value operand) { return addsTo(total, operand, carriers); };
  bool result = false;
  if (isa<arith::AddFOp>(op))
    result = adds(op->getOperand(0)) != adds(op->getOperand(1));
  else if (isa<arith::SubFOp>(op))
    result = adds(op->getOperand(0));
  else if (isa<math::FmaOp>(op))
    result = adds(op->getOperand(2));
  else if (isa<arith::SelectOp>(op))
    result = adds(op->getOperand(1)) && adds(op->getOperand(2));
  else if (auto branch = dyn_cast<scf::IfOp>(op))
    result = adds(branch.thenYield().getOperand(0)) &&
             adds(branch.elseYield().getOperand(0));
  if (result)
    carriers.insert(value);
  return result;
}

/// Whether all that `use` does is to hand a total on to one of `carriers`.
static bool handsOn(OpOperand &use, const DenseSet<Value> &carriers) {
  Operation *user = use.getOwner();
  if (isa<scf::YieldOp>(user))
    user = user->getParentOp();
  return user->getNumResults() == 1 && carriers.contains(user->getResult(0)) &&
         (!isa<arith::SubFOp>(user) || use.getOperandNumber() == 0) &&
         (!isa<math::FmaOp>(user) || use.getOperandNumber() == 2);
}

/// Respells a sum as one `addf` of the total and a term, which is the form that
/// is added in blocks. Returns whether it did.
static bool separateTerm(linalg::GenericOp op, OpOperand &init) {
  Value total = op.getMatchingBlockArgument(&init);
  OpOperand *yielded = op.getMatchingYieldValue(&init);
  Value sum = yielded->get();
  DenseSet<Value> carriers;
  if (!total.getType().isFloat() || sum == total ||
      op.getMatchingIndexingMap(&init).isPermutation() ||
      !addsTo(total, sum, carriers) ||
      (carriers.size() == 1 && sum.getDefiningOp<arith::AddFOp>()))
    return false;
  auto isOnlyHandedOn = [&](Value value) {
    return llvm::all_of(value.getUses(), [&](OpOperand &use) {
      return &use == yielded || handsOn(use, carriers);
    });
  };
  if (!isOnlyHandedOn(total) || !llvm::all_of(carriers, isOnlyHandedOn))
    return false;
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), op.getBody());
  total.replaceAllUsesWith(
      arith::ConstantOp::create(b, b.getFloatAttr(total.getType(), -0.0)));
  b.setInsertionPoint(yielded->getOwner());
  yielded->set(arith::AddFOp::create(b, total, sum));
  return true;
}

/// NCCL rounds after each rank's term. The runtime takes a collective that is
/// left narrow through the host.
static void widenCollective(Operation *op) {
  auto reduction = op->getAttrOfType<ReductionAttr>("reduction");
  Value operand = op->getOperand(0);
  if (reduction.getValue() != Reduction::Sum || !isNarrow(operand.getType()) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<WaitOp>))
    return;
  ImplicitLocOpBuilder b(op->getLoc(), op);
  op->setOperand(0, convertTensor(b, operand, b.getF32Type()));
  Value ticket = op->getResult(0);
  RankedTensorType narrow = cast<TicketType>(ticket.getType()).getPayload();
  RankedTensorType wide = narrow.clone(b.getF32Type());
  ticket.setType(b.getType<TicketType>(wide));
  for (Operation *wait : ticket.getUsers()) {
    Value sum = wait->getResult(0);
    auto uses = llvm::to_vector(llvm::make_pointer_range(sum.getUses()));
    sum.setType(wide);
    b.setInsertionPointAfter(wait);
    Value rounded = convertTensor(b, sum, narrow.getElementType());
    for (OpOperand *use : uses)
      use->set(rounded);
  }
}

namespace {
struct WidenSumsPass : baton::impl::WidenSumsPassBase<WidenSumsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    generalizeNamedOps(module);
    SmallVector<Operation *> ops;
    module.walk([&](Operation *op) { ops.push_back(op); });
    for (Operation *op : ops) {
      if (auto loops = dyn_cast<linalg::GenericOp>(op);
          loops && loops.hasPureTensorSemantics())
        for (OpOperand &init : loops.getDpsInitsMutable()) {
          widen(loops, init);
          // A sum in a branch is seen only now.
          if (separateTerm(loops, init))
            widen(loops, init);
        }
      if (isa<AllReduceOp, ReduceScatterOp>(op) && device == Device::Cuda &&
          getMeshWidth(module) > 2)
        widenCollective(op);
    }
  }
};
} // namespace
