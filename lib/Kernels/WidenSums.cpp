// Makes sums and products of narrow floats accumulate in f32, and round once.

#include "baton/Dialect/Program.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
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
        for (OpOperand &init : loops.getDpsInitsMutable())
          widen(loops, init);
      if (isa<AllReduceOp, ReduceScatterOp>(op) && device == Device::Cuda &&
          getMeshWidth(module) > 2)
        widenCollective(op);
    }
  }
};
} // namespace
