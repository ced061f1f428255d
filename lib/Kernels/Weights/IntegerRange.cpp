// Bounds an integer by the ops, on scalars and on tensors, that make it.

#include "Weights/IntegerRange.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int kMaxSteps = 256;

/// The values of which `value` has one of the elements, if that is known.
static SmallVector<Value> findOrigins(Value value, const Element *element) {
  if (const Access *read = element ? element->getRead(value) : nullptr)
    return {read->tensor};
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto op = dyn_cast_if_present<linalg::GenericOp>(
        argument.getOwner()->getParentOp());
    if (op && !op.isDpsInit(op.getMatchingOpOperand(argument)))
      return {op.getMatchingOpOperand(argument)->get()};
    return {};
  }
  Operation *op = value.getDefiningOp();
  if (isa<tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
          tensor::ExtractSliceOp, tensor::ExtractOp>(op))
    return {op->getOperand(0)};
  if (isa<tensor::ConcatOp>(op))
    return op->getOperands();
  auto loops = dyn_cast<linalg::GenericOp>(op);
  auto result = cast<OpResult>(value);
  if (loops && loops.getIndexingMapMatchingResult(result).isPermutation())
    return {
        loops.getBody()->getTerminator()->getOperand(result.getResultNumber())};
  return {};
}

static ConstantIntRanges findRange(Value value, const Element *element,
                                   int &steps) {
  ConstantIntRanges range = ConstantIntRanges::maxRange(
      ConstantIntRanges::getStorageBitwidth(value.getType()));
  if (++steps > kMaxSteps)
    return range;
  SmallVector<Value> origins = findOrigins(value, element);
  for (auto [i, origin] : llvm::enumerate(origins)) {
    ConstantIntRanges own = findRange(origin, element, steps);
    range = i == 0 ? own : range.rangeUnion(own);
  }
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  if (!origins.empty() || !op || op->getNumResults() != 1 ||
      !isa<arith::ArithDialect>(op->getDialect()) ||
      !llvm::all_of(op->getOperandTypes(),
                    [](Type type) { return type.isIntOrIndex(); }))
    return range;
  SmallVector<IntegerValueRange> operands;
  for (Value operand : op->getOperands())
    operands.push_back(findRange(operand, element, steps));
  op.inferResultRangesFromOptional(operands,
                                   [&](Value, const IntegerValueRange &found) {
                                     if (!found.isUninitialized())
                                       range = found.getValue();
                                   });
  return range;
}

ConstantIntRanges baton::findIntegerRange(Value value, const Element *element) {
  int steps = 0;
  return findRange(value, element, steps);
}

bool baton::fitsInBits(Value value, unsigned bits, const Element *element) {
  ConstantIntRanges range = findIntegerRange(value, element);
  return range.smin().isSignedIntN(bits) && range.smax().isSignedIntN(bits);
}
