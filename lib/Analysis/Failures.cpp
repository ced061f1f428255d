// Tells the ops that can end a run from those that cannot.

#include "baton/Analysis/Failures.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

/// The most that `index` can be, as an unsigned number.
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

bool baton::isSurelyInside(Value index, int64_t size) {
  return ShapedType::isStatic(size) &&
         findUpperBound(index) < static_cast<uint64_t>(size);
}

static bool mayFailItself(Operation *op) {
  auto mayMiss = [](Value tensor, ValueRange indices) {
    return !llvm::all_of_zip(indices,
                             cast<ShapedType>(tensor.getType()).getShape(),
                             baton::isSurelyInside);
  };
  auto isDynamic = [](Type type) {
    return isa<ShapedType>(type) && !cast<ShapedType>(type).hasStaticShape();
  };
  if (llvm::any_of(op->getOperandTypes(), isDynamic) ||
      llvm::any_of(op->getResultTypes(), isDynamic))
    return true;
  return TypeSwitch<Operation *, bool>(op)
      .Case([&](tensor::ExtractOp read) {
        return mayMiss(read.getTensor(), read.getIndices());
      })
      .Case([&](tensor::InsertOp write) {
        return mayMiss(write.getDest(), write.getIndices());
      })
      .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>([](auto slice) {
        return !slice.getOffsets().empty() || !slice.getStrides().empty();
      })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
            arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(
          [](Operation *division) {
            return getConstantIntValue(division->getOperand(1)).value_or(0) <=
                   0;
          })
      .Case([](scf::ForOp loop) { return !loop.getStaticTripCount(); })
      .Default(isa<cf::AssertOp, math::IPowIOp, scf::WhileOp>(op));
}

bool baton::mayFail(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return WalkResult(failure(mayFailItself(inner)));
      })
      .wasInterrupted();
}
