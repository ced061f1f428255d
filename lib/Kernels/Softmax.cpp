// Recognises a softmax in an element's code, and bounds the scores that it
// takes.

#include "Softmax.h"
#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::baton;

static Value skipCasts(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The dividend and the divisor, also where a reciprocal is multiplied by.
static std::pair<Value, Value> matchQuotient(Value value) {
  if (auto quotient = value.getDefiningOp<arith::DivFOp>())
    return {quotient.getLhs(), quotient.getRhs()};
  if (auto product = value.getDefiningOp<arith::MulFOp>())
    for (unsigned side : {0, 1})
      if (auto inverse = skipCasts(product->getOperand(side))
                             .getDefiningOp<arith::DivFOp>();
          inverse && matchPattern(inverse.getLhs(), m_OneFloat()))
        return {product->getOperand(1 - side), inverse.getRhs()};
  return {};
}

static bool isSumOf(Value sum, Value term) {
  auto added = skipCasts(sum).getDefiningOp<arith::AddFOp>();
  return added && llvm::any_of(std::array{0, 1}, [&](int side) {
           auto across = added->getOperand(side).getDefiningOp<AcrossOp>();
           return across && across.getCombiner() == Combiner::Add &&
                  skipCasts(across.getTerm()) == term &&
                  matchPattern(added->getOperand(1 - side), m_AnyZeroFloat());
         });
}

static bool isSameAlong(Element &element, Value value, unsigned loop) {
  return llvm::none_of(element.findSlice(value, isTotal), [&](Value part) {
    const Access *read = element.getRead(part);
    return read ? dependsOn(read->indices, loop)
                : part == element.getCounter(loop);
  });
}

Value baton::matchSoftmax(Element &element, Value weight, unsigned loop) {
  auto [dividend, divisor] = matchQuotient(skipCasts(weight));
  auto power = dividend ? skipCasts(dividend).getDefiningOp<math::ExpOp>()
                        : math::ExpOp();
  if (!power || !isSumOf(divisor, power))
    return {};
  // Whatever is taken off a whole row, such as its maximum, cancels out.
  Value score = power.getOperand();
  if (auto shifted = skipCasts(score).getDefiningOp<arith::SubFOp>();
      shifted && isSameAlong(element, shifted.getRhs(), loop))
    score = shifted.getLhs();
  return llvm::any_of(element.findSlice(score), isTotal) ? Value() : score;
}

Value baton::boundScore(Element &element, Value score, Value product) {
  TensorBuilder &b = element.getBuilder();
  auto isKnown = [&](Value value) {
    return !element.findSlice(value).contains(product);
  };
  // Each operand is bounded only if the others are known, so this is linear.
  auto bound = [&](Value value) { return boundScore(element, value, product); };
  auto orZero = [&](Value value) {
    return value ? value : b.real(b.getF32Type(), 0);
  };
  if (isKnown(score))
    return b.convert(score, b.getF32Type());
  Operation *op = skipCasts(score).getDefiningOp();
  if (!op || llvm::count_if(op->getOperands(), std::not_fn(isKnown)) != 1)
    return {};
  if (auto choice = dyn_cast<arith::SelectOp>(op);
      choice && isKnown(choice.getCondition())) {
    Value chosen = orZero(bound(choice.getTrueValue()));
    return b.select(choice.getCondition(), chosen,
                    orZero(bound(choice.getFalseValue())));
  }
  if (!isa<arith::AddFOp, arith::MaximumFOp>(op) &&
      !(isa<arith::SubFOp>(op) && isKnown(op->getOperand(1))))
    return {};
  Value lhs = orZero(bound(op->getOperand(0)));
  Value rhs = orZero(bound(op->getOperand(1)));
  if (isa<arith::MaximumFOp>(op))
    return arith::MaximumFOp::create(b, lhs, rhs);
  return isa<arith::AddFOp>(op) ? b.add(lhs, rhs) : b.sub(lhs, rhs);
}
