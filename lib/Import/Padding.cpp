// Deals with negative padding, before a folder can take it for none.

#include "Padding.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

/// Makes `amount` no less than 0, and returns how much is to be cut off.
static int64_t takeCrop(ImplicitLocOpBuilder &b, OpFoldResult &amount) {
  std::optional<int64_t> known = getConstantIntValue(amount);
  if (!known)
    cf::AssertOp::create(
        b,
        arith::CmpIOp::create(b, arith::CmpIPredicate::sge, cast<Value>(amount),
                              arith::ConstantIndexOp::create(b, 0)),
        "a computed amount of padding is negative; crop with a slice");
  if (known.value_or(0) >= 0)
    return 0;
  amount = b.getIndexAttr(0);
  return -std::max<int64_t>(*known, -(INT64_MAX / 2));
}

static LogicalResult crop(tensor::PadOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<OpFoldResult> low = op.getMixedLowPad();
  SmallVector<OpFoldResult> high = op.getMixedHighPad();
  SmallVector<int64_t> offsets, lost;
  for (auto [before, after] : llvm::zip(low, high)) {
    offsets.push_back(takeCrop(b, before));
    lost.push_back(offsets.back() + takeCrop(b, after));
  }
  if (llvm::count(lost, 0) == std::ssize(lost))
    return success();
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getSource());
  for (auto [size, count] : llvm::zip(sizes, lost)) {
    size = getAsOpFoldResult(b.createOrFold<arith::SubIOp>(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), size),
        arith::ConstantIndexOp::create(b, count)));
    if (getConstantIntValue(size).value_or(0) < 0)
      return emitError(op.getLoc(), "this negative padding cuts off more than "
                                    "the tensor has; pad first, then slice");
  }
  Value rest = tensor::ExtractSliceOp::create(
      b, op.getSource(), getAsIndexOpFoldResult(b.getContext(), offsets), sizes,
      SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
  auto pad = tensor::PadOp::create(b, op.getType(), rest, low, high);
  pad.getRegion().takeBody(op.getRegion());
  op->replaceAllUsesWith(pad);
  op.erase();
  return success();
}

LogicalResult baton::cropNegativePadding(ModuleOp module) {
  return failure(
      module.walk([](tensor::PadOp op) { return WalkResult(crop(op)); })
          .wasInterrupted());
}
