// Rewrites the TOSA that upstream's lowering would refuse or get wrong.

#include "PrepareTosa.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"

using namespace mlir;

/// TOSA's ops spell out their scales and zero points, so only the storage of a
/// quantised type matters.
static void useStorageTypes(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](quant::QuantizedType type) -> Type {
    return IntegerType::get(
        type.getContext(), type.getStorageTypeIntegralWidth(),
        type.isSigned() ? IntegerType::Signless : IntegerType::Unsigned);
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// Upstream extends the sign even of an unsigned integer.
static void clearExtendedSign(tosa::CastOp op) {
  auto from = dyn_cast<IntegerType>(getElementTypeOrSelf(op.getInput()));
  auto to = dyn_cast<IntegerType>(getElementTypeOrSelf(op.getType()));
  auto type = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to || !type || !from.isUnsigned() ||
      from.getWidth() >= to.getWidth())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
  RankedTensorType one = type.clone(SmallVector<int64_t>(type.getRank(), 1));
  Value mask = tosa::ConstOp::create(
      b, one,
      DenseElementsAttr::get(
          one, APInt::getLowBitsSet(to.getWidth(), from.getWidth())));
  auto masked = tosa::BitwiseAndOp::create(b, type, op, mask);
  op.getResult().replaceAllUsesExcept(masked, masked);
}

/// Upstream's loop over the batch would rule out micro-batches, so each element
/// looks for the index that names it instead.
static void lowerScatter(tosa::ScatterOp op) {
  if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  AffineExpr n, w, k, c;
  bindDims(op.getContext(), n, w, k, c);
  Value slots = b.createOrFold<tensor::DimOp>(op.getValuesIn(), 1);
  auto parallel = utils::IteratorType::parallel;
  auto scatter = linalg::GenericOp::create(
      b, op.getValuesIn().getType(), ValueRange{op.getIndices(), op.getInput()},
      op.getValuesIn(),
      AffineMap::inferFromExprList(
          ArrayRef<ArrayRef<AffineExpr>>{{n, w}, {n, w, c}, {n, k, c}},
          op.getContext()),
      ArrayRef{parallel, utils::IteratorType::reduction, parallel, parallel},
      [&](OpBuilder &, Location, ValueRange in) {
        Value slot = arith::IndexCastOp::create(b, b.getIndexType(), in[0]);
        cf::AssertOp::create(
            b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, slot, slots),
            "an index is out of range");
        Value named = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, slot,
                                            linalg::IndexOp::create(b, 2));
        Value element = arith::SelectOp::create(b, named, in[1], in[2]);
        linalg::YieldOp::create(b, element);
      });
  op.replaceAllUsesWith(
      b.createOrFold<tensor::CastOp>(op.getType(), scatter.getResult(0)));
  op.erase();
}

void baton::prepareTosa(ModuleOp module) {
  useStorageTypes(module);
  module.walk(clearExtendedSign);
  module.walk(lowerScatter);
}
