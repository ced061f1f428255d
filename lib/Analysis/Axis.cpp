// Follows an axis through one op, by that op's rule.

#include "baton/Analysis/Axis.h"
#include "baton/Analysis/AxisRules.h"
#include "baton/Analysis/Counters.h"
#include "baton/Dialect/Foreign.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::baton;

static OpAxes refuse(StringRef reason) { return {{}, {}, {}, reason}; }

namespace {
class RuleFollower : SizeFacts {
public:
  RuleFollower(Operation *op, SymbolicSizes &sizes) : op(op), sizes(sizes) {
    rule = findAxisRule(op, *this);
  }

  OpAxes follow(unsigned port, const Axis &axis);
  /// `inFactor.dim` is a factor of the rule.
  OpAxes spread(const Axis &inFactor);

private:
  bool isConstant(OpFoldResult scalar, int64_t value) override {
    return sizes.getValue(scalar) == value;
  }
  bool isSizeOf(OpFoldResult scalar, Value tensor, int64_t dim) override {
    return sizes.getValue(scalar) == sizes.getSize(tensor, dim);
  }
  /// The sizes before and after one of a dimension's factors.
  std::pair<Polynomial, Polynomial> getSizesAround(unsigned port, unsigned dim,
                                                   size_t position);

  Operation *op;
  SymbolicSizes &sizes;
  std::optional<AxisRule> rule;
};
} // namespace

std::pair<Polynomial, Polynomial>
RuleFollower::getSizesAround(unsigned port, unsigned dim, size_t position) {
  ArrayRef<unsigned> factors = rule->getDims(port)[dim];
  // A factor that stands alone nowhere is what the others leave.
  auto getSize = [&](unsigned factor) -> std::optional<Polynomial> {
    std::optional<AxisRule::Place> place = rule->findAlone(factor);
    if (!place)
      return std::nullopt;
    return sizes.getSize(rule->getValue(place->port), place->dim);
  };
  auto multiply = [&](ArrayRef<unsigned> some) {
    Polynomial product = 1;
    for (unsigned factor : some) {
      std::optional<Polynomial> size = getSize(factor);
      if (!size) {
        size = sizes.getSize(rule->getValue(port), dim);
        for (unsigned other : factors)
          size = size->divideExactly(getSize(other).value_or(1)).value_or(0);
      }
      product = product * *size;
    }
    return product;
  };
  return {multiply(factors.take_front(position)),
          multiply(factors.drop_front(position + 1))};
}

OpAxes RuleFollower::follow(unsigned port, const Axis &axis) {
  if (!rule && isForeign(op))
    return refuse("it has no axis rule, so it is taken to mix everything; give "
                  "it a baton.axes attribute, or implement AxisOpInterface");
  if (!rule || axis.dim >= rule->getDims(port).size())
    return refuse("Baton cannot follow {0} through it");
  for (auto [position, factor] :
       llvm::enumerate(rule->getDims(port)[axis.dim])) {
    auto [before, after] = getSizesAround(port, axis.dim, position);
    std::optional<Polynomial> outer = axis.outer.divideExactly(before);
    std::optional<Polynomial> inner = axis.inner.divideExactly(after);
    if (outer && inner)
      return spread({factor, *outer, *inner});
  }
  return refuse("it spreads {0} over several dimensions");
}

OpAxes RuleFollower::spread(const Axis &inFactor) {
  if (const AxisRule::Factor &factor = rule->getFactor(inFactor.dim);
      factor.kind != AxisRule::Kind::Parallel)
    return refuse(factor.reason);
  OpAxes axes;
  axes.factor = inFactor;
  for (unsigned port : llvm::seq(rule->countPorts())) {
    std::optional<Axis> &axis =
        (port < op->getNumOperands() ? axes.operands : axes.results)
            .emplace_back();
    for (auto [dim, factors] : llvm::enumerate(rule->getDims(port))) {
      size_t position = llvm::find(factors, inFactor.dim) - factors.begin();
      if (position == factors.size())
        continue;
      if (axis)
        return refuse(kIndexesByMore);
      auto [before, after] = getSizesAround(port, dim, position);
      axis = {static_cast<unsigned>(dim), before * inFactor.outer,
              inFactor.inner * after};
    }
  }
  return axes;
}

OpAxes baton::followFromOperand(OpOperand &operand, const Axis &axis,
                                SymbolicSizes &sizes) {
  return RuleFollower(operand.getOwner(), sizes)
      .follow(operand.getOperandNumber(), axis);
}

OpAxes baton::followFromResult(OpResult result, const Axis &axis,
                               SymbolicSizes &sizes) {
  Operation *op = result.getOwner();
  return RuleFollower(op, sizes).follow(
      op->getNumOperands() + result.getResultNumber(), axis);
}

OpAxes baton::followFromRead(tensor::ExtractOp read, const Axis &axis,
                             SymbolicSizes &sizes) {
  auto op = read->getParentOfType<linalg::LinalgOp>();
  Value index = read.getIndices()[axis.dim];
  Polynomial size = sizes.getSize(read.getTensor(), axis.dim);
  // `size == 1 ? 0 : i` is how a '?' is broadcast, and here the sizes match.
  if (auto select = index.getDefiningOp<arith::SelectOp>())
    if (auto test = select.getCondition().getDefiningOp<arith::CmpIOp>())
      if (test.getPredicate() == arith::CmpIPredicate::eq &&
          sizes.getValue(test.getLhs()) == size &&
          isOneInteger(test.getRhs()) && isZeroInteger(select.getTrueValue()))
        index = select.getFalseValue();
  std::optional<unsigned> loop = getLoopOfIndex(index);
  if (!loop)
    return refuse(kReadsOtherRows);
  Value operand;
  unsigned dim = 0;
  if (failed(op.mapIterationSpaceDimToOperandDim(*loop, operand, dim)) ||
      sizes.getSize(operand, dim) != size)
    return refuse(kPicksRows);
  return RuleFollower(op, sizes).spread(axis.at(*loop));
}
