// Rewrites the TOSA that upstream's lowering would refuse or get wrong.

#include "PrepareTosa.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Quant/IR/QuantTypes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "mlir/IR/Matchers.h"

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

static bool isUnsigned(Type type) {
  return getElementTypeOrSelf(type).isUnsignedInteger();
}

/// Whether upstream's lowering is right for unsigned integers.
static bool takesUnsigned(Operation *op) {
  using namespace tosa;
  if (auto resize = dyn_cast<ResizeOp>(op))
    return resize.getMode() == ResizeMode::NEAREST_NEIGHBOR;
  return isa<AddOp, SubOp, BitwiseAndOp, BitwiseOrOp, BitwiseXorOp,
             BitwiseNotOp, LogicalLeftShiftOp, LogicalRightShiftOp, ClzOp,
             SelectOp, ReduceSumOp, ReduceProductOp, ConcatOp, PadOp, ReshapeOp,
             ReverseOp, SliceOp, TileOp, TransposeOp, GatherOp, ScatterOp,
             ConstOp, IdentityOp, RescaleOp, MaxPool2dOp, IfOp, WhileOp,
             tosa::YieldOp>(op);
}

static Value buildConstant(ImplicitLocOpBuilder &b, RankedTensorType like,
                           const APInt &value) {
  RankedTensorType one = like.clone(SmallVector<int64_t>(like.getRank(), 1));
  return tosa::ConstOp::create(b, one, DenseElementsAttr::get(one, value));
}

/// Lets `op` work on signed integers that hold every unsigned value. Upstream
/// takes all integers as signed, and so does the specification.
static LogicalResult widenUnsigned(Operation *op) {
  using namespace tosa;
  SmallVector<Type> types(op->getOperandTypes());
  llvm::append_range(types, op->getResultTypes());
  llvm::erase_if(types, std::not_fn(isUnsigned));
  if (types.empty() || takesUnsigned(op))
    return success();
  unsigned bits = 0;
  for (Type type : types)
    bits =
        std::max(bits, isa<RankedTensorType>(type)
                           ? getElementTypeOrSelf(type).getIntOrFloatBitWidth()
                           : 64U);
  auto conversion = dyn_cast<CastOp>(op);
  if (conversion && !isUnsigned(conversion.getType()) &&
      (bits == 64 || getElementTypeOrSelf(conversion.getType()).isFloat()))
    return success();
  if (conversion && bits == 64 &&
      !getElementTypeOrSelf(conversion.getInput()).isFloat() &&
      (types.size() == 1 || llvm::all_equal(types)))
    return success();
  bool isWidened = isa<AbsOp, ArgMaxOp, ArithmeticRightShiftOp, CastOp, ClampOp,
                       EqualOp, GreaterEqualOp, GreaterOp, MaximumOp, MinimumOp,
                       MulOp, ReduceMaxOp, ReduceMinOp>(op);
  if (!isWidened || (bits == 64 && (!conversion || types.size() == 1)))
    return emitError(op->getLoc())
           << "TOSA does not define '" << op->getName() << "' for a "
           << types.front() << "; rescale or cast it to a signed type first";

  ImplicitLocOpBuilder b(op->getLoc(), op);
  IntegerType wide = b.getIntegerType(bits < 32 ? 32 : 64);
  auto getMost = [&](RankedTensorType type) {
    return APInt::getLowBitsSet(wide.getWidth(), type.getElementTypeBitWidth());
  };
  for (OpOperand &use : op->getOpOperands()) {
    if (!isUnsigned(use.get().getType()))
      continue;
    auto type = cast<RankedTensorType>(use.get().getType());
    Value extended = CastOp::create(b, type.clone(wide), use.get());
    use.set(BitwiseAndOp::create(
        b, type.clone(wide), extended,
        buildConstant(b, type.clone(wide), getMost(type))));
  }
  if (isa<ClampOp>(op))
    for (StringRef bound : {"min_val", "max_val"})
      op->setAttr(
          bound,
          b.getIntegerAttr(
              wide, op->getAttrOfType<IntegerAttr>(bound).getValue().zext(
                        wide.getWidth())));
  Value result = op->getResult(0);
  if (!isUnsigned(result.getType()))
    return success();
  auto type = cast<RankedTensorType>(result.getType());
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  result.setType(type.clone(wide));
  b.setInsertionPointAfter(op);
  if (conversion && getElementTypeOrSelf(conversion.getInput()).isFloat())
    result = ClampOp::create(b, result.getType(), result, b.getZeroAttr(wide),
                             b.getIntegerAttr(wide, getMost(type)));
  result = CastOp::create(b, type, result);
  for (OpOperand *use : uses)
    use->set(result);
  return success();
}

/// Upstream folds `x * 0` to 0 and `x + 0` to x, which loses a NaN and the sign
/// of a zero. It does not see through a fill.
static void hideZeros(Operation *op) {
  for (OpOperand &use : op->getOpOperands()) {
    SplatElementsAttr splat;
    if (!matchPattern(use.get(), m_Constant(&splat)) ||
        !matchPattern(splat, m_AnyZeroFloat()))
      continue;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    Value zero = arith::ConstantOp::create(b, splat.getSplatValue<TypedAttr>());
    Value empty = tensor::EmptyOp::create(b, splat.getType(), ValueRange());
    use.set(linalg::FillOp::create(b, zero, empty).getResult(0));
  }
}

static LogicalResult checkPadding(tosa::PadOp op) {
  SmallVector<int64_t> amounts;
  if (tosa::getConstShapeValues(op.getPadding().getDefiningOp(), amounts) &&
      llvm::any_of(amounts, [](int64_t amount) { return amount < 0; }))
    return emitError(
        op.getLoc(),
        "TOSA's padding must not be negative; crop with tosa.slice");
  return success();
}

LogicalResult baton::prepareTosa(ModuleOp module) {
  useStorageTypes(module);
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa_and_present<tosa::TosaDialect>(op->getDialect()))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    auto pad = dyn_cast<tosa::PadOp>(op);
    if (failed(widenUnsigned(op)) || (pad && failed(checkPadding(pad))))
      return failure();
    if (isa<tosa::AddOp, tosa::SubOp, tosa::MulOp>(op))
      hideZeros(op);
  }
  lowerTosaKernels(module);
  return success();
}
