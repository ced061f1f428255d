// Recognises GELU however it is spelt, by multiplying it out.

#include "Libraries/Libraries.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;
using namespace mlir::baton;

/// The constants may have been rounded to bf16.
constexpr double kTolerance = 1.0 / 128;
constexpr int kMostDegree = 3;

namespace {
/// The coefficient for each power of x, and of GELU's own tanh.
using Terms = std::map<std::pair<int, int>, double>;

class Expander {
public:
  explicit Expander(Value x) { known[x] = Terms{{{1, 0}, 1}}; }

  std::optional<Terms> expand(Value value) {
    if (!known.contains(value)) {
      std::optional<Terms> terms = compute(value);
      known[value] = terms;
    }
    return known[value];
  }

private:
  std::optional<Terms> compute(Value value);

  DenseMap<Value, std::optional<Terms>> known;
};
} // namespace

static bool isNear(const std::optional<Terms> &found, const Terms &wanted) {
  return found && llvm::all_of_zip(*found, wanted, [](auto own, auto other) {
           return own.first == other.first &&
                  std::abs(own.second / other.second - 1) < kTolerance;
         });
}

static std::optional<Terms> multiply(const Terms &lhs, const Terms &rhs) {
  Terms product;
  for (auto [own, factor] : lhs)
    for (auto [other, coefficient] : rhs) {
      if (own.first + other.first > kMostDegree ||
          own.second + other.second > 1)
        return std::nullopt;
      product[{own.first + other.first, own.second + other.second}] +=
          factor * coefficient;
    }
  return product;
}

std::optional<Terms> Expander::compute(Value value) {
  if (APFloat constant(0.0); matchPattern(value, m_ConstantFloat(&constant)))
    return Terms{{{0, 0}, constant.convertToDouble()}};
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::AddFOp,
                       arith::MulFOp, math::PowFOp, math::FPowIOp,
                       math::TanhOp>(op) ||
      value.getType().getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  std::optional<Terms> lhs = expand(op->getOperand(0));
  if (isa<math::TanhOp>(op))
    return isNear(lhs, {{{1, 0}, kGeluLinear}, {{3, 0}, kGeluCubic}})
               ? std::optional(Terms{{{0, 1}, 1}})
               : std::nullopt;
  if (!lhs || op->getNumOperands() == 1)
    return lhs;
  std::optional<Terms> rhs = expand(op->getOperand(1));
  if (isa<math::PowFOp, math::FPowIOp>(op)) {
    bool cubes = rhs == Terms{{{0, 0}, 3}} ||
                 getConstantIntValue(op->getOperand(1)) == 3;
    rhs = cubes ? multiply(*lhs, *lhs) : std::nullopt;
  }
  if (!rhs)
    return std::nullopt;
  if (!isa<arith::AddFOp>(op))
    return multiply(*lhs, *rhs);
  for (auto [powers, coefficient] : *rhs)
    (*lhs)[powers] += coefficient;
  return lhs;
}

bool baton::isGelu(Value result, Value x) {
  // These two are exact in every type.
  return Expander(x).expand(result) == Terms{{{1, 0}, 0.5}, {{1, 1}, 0.5}};
}
