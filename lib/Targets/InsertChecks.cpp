// Asserts what would otherwise crash or hang generated code.

#include "baton/Targets/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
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
  void checkStep(scf::ForOp op);

private:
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

/// The most that `index` can be, as an unsigned number, from loop counters and
/// constants alone. A kernel without checks can be shared between layers.
static uint64_t findUpperBound(Value index, int depth = 0) {
  constexpr int kMaxDepth = 12;
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  Operation *op = index.getDefiningOp();
  if (!op || depth > kMaxDepth)
    return UINT64_MAX;
  auto operand = [&](unsigned i) {
    return findUpperBound(op->getOperand(i), depth + 1);
  };
  return TypeSwitch<Operation *, uint64_t>(op)
      .Case([](linalg::IndexOp counter) {
        int64_t range = counter->getParentOfType<linalg::LinalgOp>()
                            .getStaticLoopRanges()[counter.getDim()];
        return range > 0 ? range - 1 : UINT64_MAX;
      })
      .Case([&](arith::AddIOp) {
        return llvm::SaturatingAdd(operand(0), operand(1));
      })
      .Case([&](arith::MulIOp) {
        return llvm::SaturatingMultiply(operand(0), operand(1));
      })
      .Case([&](arith::MinUIOp) { return std::min(operand(0), operand(1)); })
      .Case([&](arith::RemUIOp) { return operand(1) - 1; })
      .Case([&](arith::DivUIOp division) {
        uint64_t divisor = getConstantIntValue(division.getRhs()).value_or(1);
        return operand(0) / std::max<uint64_t>(divisor, 1);
      })
      .Default(UINT64_MAX);
}

void Checker::checkIndices(Value buffer, ValueRange indices) {
  ArrayRef<int64_t> shape = cast<MemRefType>(buffer.getType()).getShape();
  for (int64_t dim = 0; dim < std::ssize(indices); ++dim)
    if (ShapedType::isDynamic(shape[dim]) ||
        findUpperBound(indices[dim]) >= static_cast<uint64_t>(shape[dim]))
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

/// The verifier has checked these where the sizes are static.
void Checker::checkWindows(linalg::LinalgOp op) {
  if (!op.hasDynamicShape() || op.hasOnlyProjectedPermutations())
    return;
  Value isEmpty = constant(b.getI1Type(), APInt(1, 0));
  SmallVector<Value> lastIteration;
  for (Range range : op.createLoopRanges(b, b.getLoc())) {
    Value size = value(range.size);
    isEmpty = either(isEmpty, compare(Predicate::eq, size, zeroLike(size)));
    lastIteration.push_back(
        b.createOrFold<arith::SubIOp>(size, value(b.getIndexAttr(1))));
  }
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, expr] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (!isa<AffineDimExpr>(expr))
        require(either(isEmpty,
                       isInside(affine::expandAffineExpr(b, b.getLoc(), expr,
                                                         lastIteration, {}),
                                operand.get(), static_cast<int64_t>(dim))),
                "this op reaches outside one of its operands");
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
          .Case([&](scf::ForOp loop) { checker.checkStep(loop); });
    });
  }
};
} // namespace
