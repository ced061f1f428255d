// Asserts what would otherwise crash or hang generated code.

#include "baton/Analysis/Failures.h"
#include "baton/Targets/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::baton {
#define GEN_PASS_DEF_INSERTCHECKSPASS
#include "baton/Targets/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using Predicate = arith::CmpIPredicate;

namespace {
class Checker {
public:
  explicit Checker(Operation *op) : b(op->getLoc(), op) {}

  void checkIndices(Value buffer, ValueRange indices);
  void checkSlice(memref::SubViewOp op);
  void checkWindows(linalg::LinalgOp op);
  void checkDivision(Operation *op, bool isSigned);
  void checkDivisors(AffineMap map, ValueRange operands);
  void checkPower(math::IPowIOp op);
  void checkStep(scf::ForOp op);

private:
  std::pair<Value, Value> bound(AffineExpr expr, ArrayRef<Value> lasts);
  void tryEachIndex(Value isSafe, AffineExpr expr, ArrayRef<Value> lasts,
                    function_ref<void(Value)> check);

  Value index(int64_t n) { return arith::ConstantIndexOp::create(b, n); }
  Value value(OpFoldResult index) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
  }
  Value constant(Type type, const APInt &n) {
    return arith::ConstantOp::create(b, b.getIntegerAttr(type, n));
  }
  Value zeroLike(Value other) {
    return arith::ConstantOp::create(b, b.getZeroAttr(other.getType()));
  }
  Value compare(Predicate predicate, Value x, Value y) {
    return b.createOrFold<arith::CmpIOp>(predicate, x, y);
  }
  Value either(Value x, Value y) { return b.createOrFold<arith::OrIOp>(x, y); }
  /// Unsigned, so that a negative index is too large.
  Value isInside(Value index, Value buffer, int64_t dim) {
    return compare(Predicate::ult, index,
                   b.createOrFold<memref::DimOp>(buffer, dim));
  }
  void require(Value condition, StringRef message) {
    if (getConstantIntValue(condition).value_or(0) == 0)
      cf::AssertOp::create(b, condition, message);
  }

  ImplicitLocOpBuilder b;
};
} // namespace

void Checker::checkIndices(Value buffer, ValueRange indices) {
  ArrayRef<int64_t> shape = cast<MemRefType>(buffer.getType()).getShape();
  // A kernel without checks can be shared between layers.
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim)
    if (!isSurelyInside(indices[dim], shape[dim]))
      require(isInside(indices[dim], buffer, dim), "an index is out of range");
}

void Checker::checkSlice(memref::SubViewOp op) {
  for (int64_t dim : llvm::seq(op.getSourceType().getRank())) {
    Value first = value(op.getMixedOffsets()[dim]);
    Value size = value(op.getMixedSizes()[dim]);
    Value steps = b.createOrFold<arith::SubIOp>(size, value(b.getIndexAttr(1)));
    Value last = b.createOrFold<arith::AddIOp>(
        first,
        b.createOrFold<arith::MulIOp>(steps, value(op.getMixedStrides()[dim])));
    Value inside =
        b.createOrFold<arith::AndIOp>(isInside(first, op.getSource(), dim),
                                      isInside(last, op.getSource(), dim));
    require(either(compare(Predicate::eq, size, zeroLike(size)), inside),
            "a slice reaches outside its tensor");
  }
}

/// The least and the most that `expr` can be. They are exact unless it divides.
std::pair<Value, Value> Checker::bound(AffineExpr expr, ArrayRef<Value> lasts) {
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return {index(0), lasts[loop.getPosition()]};
  if (auto known = dyn_cast<AffineConstantExpr>(expr))
    return {index(known.getValue()), index(known.getValue())};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  auto [least, most] = bound(binary.getLHS(), lasts);
  auto [low, high] = bound(binary.getRHS(), lasts);
  auto apply = [&]<typename Op>(Value x, Value y) {
    return std::pair(b.createOrFold<Op>(x, low), b.createOrFold<Op>(y, high));
  };
  if (expr.getKind() == AffineExprKind::Add)
    return apply.operator()<arith::AddIOp>(least, most);
  if (expr.getKind() == AffineExprKind::Mod)
    return {index(0), b.createOrFold<arith::SubIOp>(high, index(1))};
  if (getConstantIntValue(low).value_or(0) < 0)
    std::swap(least, most);
  if (expr.getKind() == AffineExprKind::Mul)
    return apply.operator()<arith::MulIOp>(least, most);
  return expr.getKind() == AffineExprKind::FloorDiv
             ? apply.operator()<arith::FloorDivSIOp>(least, most)
             : apply.operator()<arith::CeilDivSIOp>(least, most);
}

/// Unless `isSafe`, tries every value of the loops that `expr` has.
void Checker::tryEachIndex(Value isSafe, AffineExpr expr, ArrayRef<Value> lasts,
                           function_ref<void(Value)> check) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(
      scf::IfOp::create(b, isSafe, /*withElseRegion=*/true).elseBlock());
  SmallVector<Value> counters(lasts);
  for (auto [dim, counter] : llvm::enumerate(counters)) {
    if (!expr.isFunctionOfDim(dim))
      continue;
    Value end = b.createOrFold<arith::AddIOp>(counter, index(1));
    auto loop = scf::ForOp::create(b, index(0), end, index(1));
    counter = loop.getInductionVar();
    b.setInsertionPointToStart(loop.getBody());
  }
  check(affine::expandAffineExpr(b, b.getLoc(), expr, counters, {}));
}

/// The verifier checks only static sizes, and only two of the iterations.
void Checker::checkWindows(linalg::LinalgOp op) {
  if (op.hasOnlyProjectedPermutations())
    return;
  constexpr StringLiteral kMessage =
      "this op reaches outside one of its operands";
  Value isEmpty = constant(b.getI1Type(), APInt(1, 0));
  SmallVector<Value> lasts;
  for (Range range : op.createLoopRanges(b, b.getLoc())) {
    Value size = value(range.size);
    isEmpty = either(isEmpty, compare(Predicate::eq, size, zeroLike(size)));
    lasts.push_back(b.createOrFold<arith::SubIOp>(size, index(1)));
  }
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, expr] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      if (isa<AffineDimExpr>(expr))
        continue;
      auto fits = [&](Value place) {
        return isInside(place, operand.get(), static_cast<int64_t>(dim));
      };
      auto [least, most] = bound(expr, lasts);
      Value isSafe = fits(least);
      isSafe =
          either(isEmpty, b.createOrFold<arith::AndIOp>(isSafe, fits(most)));
      bool divides = false;
      expr.walk([&](AffineExpr part) {
        divides |= isa<AffineBinaryOpExpr>(part) &&
                   part.getKind() > AffineExprKind::Mul;
      });
      if (!divides)
        require(isSafe, kMessage);
      else if (getConstantIntValue(isSafe).value_or(0) == 0)
        tryEachIndex(isSafe, expr, lasts,
                     [&](Value place) { require(fits(place), kMessage); });
    }
}

void Checker::checkDivisors(AffineMap map, ValueRange operands) {
  map.walkExprs([&](AffineExpr part) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(part);
    if (!binary || part.getKind() <= AffineExprKind::Mul ||
        isa<AffineConstantExpr>(binary.getRHS()))
      return;
    Value divisor = affine::expandAffineExpr(
        b, b.getLoc(), binary.getRHS(), operands.take_front(map.getNumDims()),
        operands.drop_front(map.getNumDims()));
    require(compare(Predicate::sgt, divisor, index(0)),
            "an affine map's divisor is not positive");
  });
}

void Checker::checkPower(math::IPowIOp op) {
  Value zero = zeroLike(op.getLhs());
  Value isNotZero = compare(Predicate::ne, op.getLhs(), zero);
  require(either(isNotZero, compare(Predicate::sge, op.getRhs(), zero)),
          "integer division by zero");
}

void Checker::checkDivision(Operation *op, bool isSigned) {
  Value divisor = op->getOperand(1);
  require(compare(Predicate::ne, divisor, zeroLike(divisor)),
          "integer division by zero");
  if (!isSigned)
    return;
  Type type = divisor.getType();
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  require(either(compare(Predicate::ne, op->getOperand(0),
                         constant(type, APInt::getSignedMinValue(bits))),
                 compare(Predicate::ne, divisor,
                         constant(type, APInt::getAllOnes(bits)))),
          "integer division overflows");
}

void Checker::checkStep(scf::ForOp op) {
  require(compare(op.getUnsignedCmp() ? Predicate::ne : Predicate::sgt,
                  op.getStep(), zeroLike(op.getStep())),
          "a loop's step is not positive");
}

namespace {
struct InsertChecksPass : baton::impl::InsertChecksPassBase<InsertChecksPass> {
  void runOnOperation() override {
    getOperation().getBody()->walk([](Operation *op) {
      Checker checker(op);
      TypeSwitch<Operation *>(op)
          .Case<memref::LoadOp, memref::StoreOp>([&](auto access) {
            checker.checkIndices(access.getMemRef(), access.getIndices());
          })
          .Case([&](memref::SubViewOp slice) { checker.checkSlice(slice); })
          .Case([&](linalg::LinalgOp loops) { checker.checkWindows(loops); })
          .Case<arith::DivSIOp, arith::RemSIOp, arith::FloorDivSIOp,
                arith::CeilDivSIOp>(
              [&](auto) { checker.checkDivision(op, /*isSigned=*/true); })
          .Case<arith::DivUIOp, arith::RemUIOp, arith::CeilDivUIOp>(
              [&](auto) { checker.checkDivision(op, /*isSigned=*/false); })
          .Case<affine::AffineApplyOp, affine::AffineMinOp,
                affine::AffineMaxOp>([&](auto apply) {
            checker.checkDivisors(apply.getMap(), op->getOperands());
          })
          .Case([&](math::IPowIOp power) { checker.checkPower(power); })
          .Case([&](scf::ForOp loop) { checker.checkStep(loop); });
    });
  }
};
} // namespace
