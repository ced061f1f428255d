// Lowers the TOSA ops whose upstream lowering departs from the specification,
// or takes no `?` sizes.

#include "PrepareTosa.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tosa/IR/TosaOps.h"
#include "mlir/Dialect/Tosa/Utils/ConversionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using utils::IteratorType;
using Predicate = arith::CmpIPredicate;
using FloatPredicate = arith::CmpFPredicate;
using Body = function_ref<SmallVector<Value>(ValueRange)>;

namespace {
/// Each method gives the op's result, or null to leave it to upstream.
class Lowering {
public:
  explicit Lowering(Operation *op)
      : b(op->getLoc(), op), input(op->getOperand(0)),
        element(getElementTypeOrSelf(input)),
        type(cast<RankedTensorType>(op->getResultTypes()[0])) {}

  Value lower(tosa::ReduceMaxOp op) { return reduce(op, /*isMax=*/true); }
  Value lower(tosa::ReduceMinOp op) { return reduce(op, /*isMax=*/false); }
  Value lower(tosa::ArgMaxOp op);
  Value lower(tosa::MaxPool2dOp op);
  Value lower(tosa::AvgPool2dOp op);
  Value lower(tosa::ResizeOp op);
  Value lower(tosa::ScatterOp op);
  Value lower(tosa::SigmoidOp op);
  Value lower(tosa::TransposeConv2DOp op);

private:
  Value reduce(auto op, bool isMax);
  Value getExtremeStart(bool isMax, tosa::NanPropagationMode mode);
  Value pick(bool isMax, tosa::NanPropagationMode mode, Value x, Value y);
  Value pool(auto op, Value padding, Value start, Body body);
  Value countWindow(tosa::AvgPool2dOp op);
  Value divideRounding(Value sum, Value count);

  /// A loop is a reduction unless the last map has it.
  ValueRange generic(ValueRange inputs, ValueRange outputs,
                     ArrayRef<AffineMap> maps, Body body);
  Value map(ArrayRef<OpFoldResult> shape, ValueRange inputs, Body body);
  Value fill(ArrayRef<OpFoldResult> shape, Value value) {
    Value empty = tensor::EmptyOp::create(b, shape, value.getType());
    return linalg::FillOp::create(b, value, empty).getResult(0);
  }
  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(b, b.getLoc(), tensor);
  }
  Value size(int64_t dim) { return b.createOrFold<tensor::DimOp>(input, dim); }
  Value number(Type of, int64_t n) {
    return arith::ConstantOp::create(
        b, of.isFloat() ? TypedAttr(b.getFloatAttr(of, static_cast<double>(n)))
                        : b.getIntegerAttr(of, n));
  }
  Value index(int64_t n) { return number(b.getIndexType(), n); }
  Value convert(Value value, Type to) {
    if (value.getType().isIndex())
      value = arith::IndexCastOp::create(b, b.getI32Type(), value);
    return convertScalarToDtype(b, b.getLoc(), value, to, false);
  }
  Value add(Value x, Value y) { return ArithBuilder(b, b.getLoc()).add(x, y); }
  Value sub(Value x, Value y) { return ArithBuilder(b, b.getLoc()).sub(x, y); }
  Value mul(Value x, Value y) { return ArithBuilder(b, b.getLoc()).mul(x, y); }
  Value clip(Value x, Value least, Value most) {
    return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, x, least), most);
  }
  /// Dimension `dim` of the result, which is `computed` unless it is static.
  OpFoldResult getResultSize(int64_t dim, Value computed) {
    if (type.isDynamicDim(dim))
      return computed;
    Value known = index(type.getDimSize(dim));
    if (cast<ShapedType>(input.getType()).isDynamicDim(dim))
      cf::AssertOp::create(
          b, arith::CmpIOp::create(b, Predicate::eq, computed, known),
          "the sizes of this op's operand and result do not agree");
    return getAsOpFoldResult(known);
  }

  ImplicitLocOpBuilder b;
  Value input;
  Type element;
  RankedTensorType type;
};
} // namespace

ValueRange Lowering::generic(ValueRange inputs, ValueRange outputs,
                             ArrayRef<AffineMap> maps, Body body) {
  SmallVector<IteratorType> iterators;
  for (unsigned loop : llvm::seq(maps.back().getNumDims()))
    iterators.push_back(maps.back().isFunctionOfDim(loop)
                            ? IteratorType::parallel
                            : IteratorType::reduction);
  return linalg::GenericOp::create(
             b, outputs.getTypes(), inputs, outputs, maps, iterators,
             [&](OpBuilder &, Location, ValueRange elements) {
               linalg::YieldOp::create(b, body(elements));
             })
      .getResults();
}

Value Lowering::map(ArrayRef<OpFoldResult> shape, ValueRange inputs,
                    Body body) {
  Value empty = tensor::EmptyOp::create(b, shape, type.getElementType());
  return generic(
      inputs, empty,
      SmallVector(inputs.size() + 1, b.getMultiDimIdentityMap(shape.size())),
      body)[0];
}

/// Upstream starts from the last finite number, which then stands in for an
/// infinity or a NaN.
Value Lowering::getExtremeStart(bool isMax, tosa::NanPropagationMode mode) {
  const llvm::fltSemantics &format =
      cast<FloatType>(element).getFloatSemantics();
  return arith::ConstantOp::create(
      b, b.getFloatAttr(element, mode == tosa::NanPropagationMode::IGNORE
                                     ? APFloat::getNaN(format)
                                 : APFloat::semanticsHasInf(format)
                                     ? APFloat::getInf(format, isMax)
                                     : APFloat::getLargest(format, isMax)));
}

Value Lowering::pick(bool isMax, tosa::NanPropagationMode mode, Value x,
                     Value y) {
  if (mode == tosa::NanPropagationMode::IGNORE)
    return isMax ? Value(arith::MaxNumFOp::create(b, x, y))
                 : arith::MinNumFOp::create(b, x, y);
  return isMax ? Value(arith::MaximumFOp::create(b, x, y))
               : arith::MinimumFOp::create(b, x, y);
}

Value Lowering::reduce(auto op, bool isMax) {
  if (!element.isFloat())
    return nullptr;
  SmallVector<OpFoldResult> shape = getSizes(input);
  shape[op.getAxis()] = b.getIndexAttr(1);
  AffineMap all = b.getMultiDimIdentityMap(shape.size());
  AffineMap kept = all.replace(b.getAffineDimExpr(op.getAxis()),
                               b.getAffineConstantExpr(0), shape.size(), 0);
  return generic(input, fill(shape, getExtremeStart(isMax, op.getNanMode())),
                 {all, kept}, [&](ValueRange in) -> SmallVector<Value> {
                   return {pick(isMax, op.getNanMode(), in[0], in[1])};
                 })[0];
}

/// The first of the largest wins. A NaN is larger than any number, or smaller.
Value Lowering::lower(tosa::ArgMaxOp op) {
  if (!element.isFloat())
    return nullptr;
  SmallVector<OpFoldResult> shape = getSizes(input);
  AffineMap all = b.getMultiDimIdentityMap(shape.size());
  AffineMap kept = all.dropResult(op.getAxis());
  shape.erase(shape.begin() + op.getAxis());
  Value places = fill(shape, number(type.getElementType(), 0));
  Value largest = fill(shape, getExtremeStart(true, op.getNanMode()));
  return generic(
      input, {places, largest}, {all, kept, kept},
      [&](ValueRange in) -> SmallVector<Value> {
        Value sure =
            op.getNanMode() == tosa::NanPropagationMode::IGNORE ? in[0] : in[2];
        Value wins = arith::AndIOp::create(
            b, arith::CmpFOp::create(b, FloatPredicate::UGT, in[0], in[2]),
            arith::CmpFOp::create(b, FloatPredicate::ORD, sure, sure));
        Value place =
            convert(linalg::IndexOp::create(b, op.getAxis()), in[1].getType());
        return {arith::SelectOp::create(b, wins, place, in[1]),
                arith::SelectOp::create(b, wins, in[0], in[2])};
      })[0];
}

/// The body gets an element, nothing of use, and the value so far.
Value Lowering::pool(auto op, Value padding, Value start, Body body) {
  ArrayRef<int64_t> pad = op.getPad(), kernel = op.getKernel(),
                    stride = op.getStride();
  SmallVector<OpFoldResult> shape = getSizes(input);
  for (int64_t i : {0, 1}) {
    Value room = add(size(i + 1), index(pad[2 * i] + pad[2 * i + 1] -
                                        kernel[i] + stride[i]));
    shape[i + 1] =
        getResultSize(i + 1, arith::DivSIOp::create(b, room, index(stride[i])));
  }
  Value padded = input;
  if (llvm::count(pad, 0) < 4)
    padded = tensor::PadOp::create(
        b, Type(), input,
        getAsIndexOpFoldResult(b.getContext(), {0, pad[0], pad[2], 0}),
        getAsIndexOpFoldResult(b.getContext(), {0, pad[1], pad[3], 0}),
        padding);
  Value window = tensor::EmptyOp::create(b, kernel, element);
  AffineExpr n, y, x, c, dy, dx;
  bindDims(b.getContext(), n, y, x, c, dy, dx);
  return generic({padded, window}, fill(shape, start),
                 AffineMap::inferFromExprList(
                     ArrayRef<ArrayRef<AffineExpr>>{
                         {n, y * stride[0] + dy, x * stride[1] + dx, c},
                         {dy, dx},
                         {n, y, x, c}},
                     b.getContext()),
                 body)[0];
}

Value Lowering::lower(tosa::MaxPool2dOp op) {
  if (!element.isFloat())
    return nullptr;
  Value start = getExtremeStart(/*isMax=*/true, op.getNanMode());
  return pool(op, start, start, [&](ValueRange in) -> SmallVector<Value> {
    return {pick(/*isMax=*/true, op.getNanMode(), in[0], in[2])};
  });
}

/// How many elements of the current window are not padding.
Value Lowering::countWindow(tosa::AvgPool2dOp op) {
  Value count = index(1);
  for (int64_t i : {0, 1}) {
    Value first =
        sub(mul(linalg::IndexOp::create(b, i + 1), index(op.getStride()[i])),
            index(op.getPad()[2 * i]));
    Value end = add(first, index(op.getKernel()[i]));
    count = mul(count, sub(clip(end, index(0), size(i + 1)),
                           clip(first, index(0), size(i + 1))));
  }
  return count;
}

/// TOSA divides integers by multiplying with a reciprocal of 31 bits.
Value Lowering::divideRounding(Value sum, Value count) {
  Type wide = b.getI64Type();
  Value one = number(wide, 1);
  count = convert(count, wide);
  Value bits = sub(number(wide, 64),
                   math::CountLeadingZerosOp::create(b, sub(count, one)));
  Value multiplier = arith::DivUIOp::create(
      b, arith::ShLIOp::create(b, number(wide, (1 << 30) + 1), bits), count);
  Value shift = add(bits, number(wide, 30));
  Value half = arith::ShLIOp::create(b, one, sub(shift, one));
  return arith::ShRSIOp::create(
      b, add(mul(convert(sum, wide), multiplier), half), shift);
}

Value Lowering::lower(tosa::AvgPool2dOp op) {
  bool isFloat = element.isFloat();
  Type sumType = isFloat && !element.isF64() ? b.getF32Type() : op.getAccType();
  auto read = [&](Value point) -> Value {
    return tensor::ExtractOp::create(b, point, index(0));
  };
  Value padding = isFloat ? number(element, 0) : read(op.getInputZp());
  Value sums = pool(op, padding, number(sumType, 0),
                    [&](ValueRange in) -> SmallVector<Value> {
                      Value term = convert(in[0], sumType);
                      if (!isFloat)
                        term = sub(term, convert(padding, sumType));
                      return {add(term, in[2])};
                    });
  Value zeroPoint = isFloat ? nullptr : read(op.getOutputZp());
  return map(getSizes(sums), sums, [&](ValueRange in) -> SmallVector<Value> {
    Value count = countWindow(op);
    if (isFloat)
      return {convert(arith::DivFOp::create(b, in[0], convert(count, sumType)),
                      element)};
    Value mean = divideRounding(in[0], count);
    Type wide = mean.getType();
    unsigned bits = element.getIntOrFloatBitWidth();
    return {convert(clip(add(mean, convert(zeroPoint, wide)),
                         number(wide, llvm::minIntN(bits)),
                         number(wide, llvm::maxIntN(bits))),
                    element)};
  });
}

/// Upstream rounds an integer's negative position towards zero.
Value Lowering::lower(tosa::ResizeOp op) {
  SmallVector<int64_t> scale, offset, border;
  if (!tosa::getConstShapeValues(op.getScale().getDefiningOp(), scale) ||
      !tosa::getConstShapeValues(op.getOffset().getDefiningOp(), offset) ||
      !tosa::getConstShapeValues(op.getBorder().getDefiningOp(), border))
    return nullptr;
  SmallVector<OpFoldResult> shape = getSizes(input);
  std::array<Value, 2> lasts;
  for (int64_t i : {0, 1}) {
    lasts[i] = sub(size(i + 1), index(1));
    Value span = add(mul(lasts[i], index(scale[2 * i])),
                     index(border[i] - offset[i] + scale[2 * i + 1]));
    shape[i + 1] = getResultSize(
        i + 1, arith::DivSIOp::create(b, span, index(scale[2 * i + 1])));
  }
  Type result = type.getElementType();
  Type sumType = result.isFloat() && !result.isF64() ? b.getF32Type() : result;
  return map(shape, {}, [&](ValueRange) -> SmallVector<Value> {
    // For the rows and for the columns: both neighbours, and how far between.
    std::array<std::array<Value, 2>, 2> places;
    std::array<Value, 2> parts;
    for (int64_t i : {0, 1}) {
      Value unit = index(scale[2 * i]);
      Value position =
          add(mul(linalg::IndexOp::create(b, i + 1), index(scale[2 * i + 1])),
              index(offset[i]));
      Value below = arith::FloorDivSIOp::create(b, position, unit);
      parts[i] = sub(position, mul(below, unit));
      places[i] = {clip(below, index(0), lasts[i]),
                   clip(add(below, index(1)), index(0), lasts[i])};
    }
    auto read = [&](Value y, Value x) -> Value {
      return tensor::ExtractOp::create(
          b, input,
          ValueRange{linalg::IndexOp::create(b, 0), y, x,
                     linalg::IndexOp::create(b, 3)});
    };
    auto findNearest = [&](int64_t i) -> Value {
      return arith::SelectOp::create(
          b,
          arith::CmpIOp::create(b, Predicate::sge, add(parts[i], parts[i]),
                                index(scale[2 * i])),
          places[i][1], places[i][0]);
    };
    if (op.getMode() == tosa::ResizeMode::NEAREST_NEIGHBOR) {
      Value y = findNearest(0);
      return {read(y, findNearest(1))};
    }
    std::array<std::array<Value, 2>, 2> weights;
    for (int64_t i : {0, 1}) {
      Value unit = number(sumType, scale[2 * i]);
      Value part = convert(parts[i], sumType);
      if (sumType.isFloat())
        part = arith::DivFOp::create(b, part,
                                     std::exchange(unit, number(sumType, 1)));
      weights[i] = {sub(unit, part), part};
    }
    Value sum;
    for (int y : {0, 1})
      for (int x : {0, 1}) {
        Value term = convert(read(places[0][y], places[1][x]), sumType);
        term = mul(mul(term, weights[0][y]), weights[1][x]);
        sum = sum ? add(sum, term) : term;
      }
    return {convert(sum, result)};
  });
}

/// Upstream's loop over the batch would rule out micro-batches, so each element
/// looks for the index that names it instead.
Value Lowering::lower(tosa::ScatterOp op) {
  AffineExpr n, w, k, c;
  bindDims(b.getContext(), n, w, k, c);
  Value slots = size(1);
  return generic(
      {op.getIndices(), op.getInput()}, input,
      AffineMap::inferFromExprList(
          ArrayRef<ArrayRef<AffineExpr>>{{n, w}, {n, w, c}, {n, k, c}},
          b.getContext()),
      [&](ValueRange in) -> SmallVector<Value> {
        Value slot = arith::IndexCastOp::create(b, b.getIndexType(), in[0]);
        cf::AssertOp::create(
            b, arith::CmpIOp::create(b, Predicate::ult, slot, slots),
            "an index is out of range");
        Value named = arith::CmpIOp::create(b, Predicate::eq, slot,
                                            linalg::IndexOp::create(b, 2));
        return {arith::SelectOp::create(b, named, in[1], in[2])};
      })[0];
}

/// Upstream's 1 / (1 + exp(-x)) overflows where the result is merely small.
Value Lowering::lower(tosa::SigmoidOp) {
  if (!element.isFloat())
    return nullptr;
  Type wide = element.isF64() ? element : b.getF32Type();
  return map(getSizes(input), input, [&](ValueRange in) -> SmallVector<Value> {
    Value x = convert(in[0], wide), one = number(wide, 1);
    Value small = math::ExpOp::create(
        b, arith::NegFOp::create(b, math::AbsFOp::create(b, x)));
    Value isNegative =
        arith::CmpFOp::create(b, FloatPredicate::OLT, x, number(wide, 0));
    Value above = arith::SelectOp::create(b, isNegative, small, one);
    return {convert(arith::DivFOp::create(b, above, add(one, small)), element)};
  });
}

/// Upstream pads the kernel to a multiple of the stride, and so multiplies an
/// infinity by zero. Here each product goes only where it belongs.
Value Lowering::lower(tosa::TransposeConv2DOp op) {
  ArrayRef<int64_t> in = cast<ShapedType>(input.getType()).getShape();
  ArrayRef<int64_t> kernel = op.getWeight().getType().getShape();
  ArrayRef<int64_t> stride = op.getStride(), pad = op.getOutPad();
  if (!element.isFloat() || ShapedType::isDynamicShape(in.drop_front()) ||
      ShapedType::isDynamicShape(kernel) ||
      (kernel[1] % stride[0] == 0 && kernel[2] % stride[1] == 0))
    return nullptr;
  Type wide = element.isF64() ? element : b.getF32Type();
  MLIRContext *context = b.getContext();
  auto getShape = [&](ArrayRef<int64_t> rest) {
    SmallVector<OpFoldResult> shape = getAsIndexOpFoldResult(context, rest);
    shape.insert(shape.begin(), getSizes(input)[0]);
    return shape;
  };
  AffineExpr n, y, x, o, i, j, c;
  bindDims(context, n, y, x, o, i, j, c);
  using Maps = ArrayRef<ArrayRef<AffineExpr>>;
  Value zero = number(wide, 0);
  Value products = generic(
      {input, op.getWeight()},
      fill(getShape({in[1], in[2], kernel[0], kernel[1], kernel[2]}), zero),
      AffineMap::inferFromExprList(
          Maps{{n, y, x, c}, {o, i, j, c}, {n, y, x, o, i, j}}, context),
      [&](ValueRange in) -> SmallVector<Value> {
        return {add(in[2], mul(convert(in[0], wide), convert(in[1], wide)))};
      })[0];

  SmallVector<int64_t> first, reach, kept;
  for (size_t d : {0, 1}) {
    int64_t whole = (in[d + 1] - 1) * stride[d] + kernel[d + 1];
    first.push_back(std::max<int64_t>(pad[2 * d], 0));
    reach.push_back(first[d] + whole + std::max<int64_t>(pad[2 * d + 1], 0));
    kept.push_back(pad[2 * d] + whole + pad[2 * d + 1]);
  }
  Value room = fill(getShape({reach[0], reach[1], kernel[0]}), zero);
  SmallVector iterators(6, IteratorType::reduction);
  iterators[0] = iterators[3] = IteratorType::parallel;
  Value sums =
      linalg::GenericOp::create(
          b, room.getType(), products, room,
          AffineMap::inferFromExprList(Maps{{n, y, x, o, i, j},
                                            {n, y * stride[0] + i + first[0],
                                             x * stride[1] + j + first[1], o}},
                                       context),
          iterators,
          [&](OpBuilder &, Location, ValueRange in) {
            linalg::YieldOp::create(b, add(in[1], in[0]));
          })
          .getResult(0);
  SmallVector<OpFoldResult> shape = getShape({kept[0], kept[1], kernel[0]});
  sums = tensor::ExtractSliceOp::create(
      b, sums,
      getAsIndexOpFoldResult(context,
                             {0, first[0] - pad[0], first[1] - pad[2], 0}),
      shape, getAsIndexOpFoldResult(context, {1, 1, 1, 1}));
  bool sharesBias = op.getBias().getType().getDimSize(0) == 1;
  return map(shape, sums, [&](ValueRange in) -> SmallVector<Value> {
    Value channel = sharesBias ? index(0) : linalg::IndexOp::create(b, 3);
    Value bias = tensor::ExtractOp::create(b, op.getBias(), channel);
    return {convert(add(in[0], convert(bias, wide)), type.getElementType())};
  });
}

void baton::lowerTosaKernels(ModuleOp module) {
  module.walk([](Operation *op) {
    if (llvm::any_of(op->getOperandTypes(),
                     llvm::IsaPred<UnrankedTensorType>) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<UnrankedTensorType>))
      return;
    Value result =
        TypeSwitch<Operation *, Value>(op)
            .Case<tosa::ReduceMaxOp, tosa::ReduceMinOp, tosa::ArgMaxOp,
                  tosa::MaxPool2dOp, tosa::AvgPool2dOp, tosa::ResizeOp,
                  tosa::ScatterOp, tosa::SigmoidOp, tosa::TransposeConv2DOp>(
                [](auto known) { return Lowering(known).lower(known); })
            .Default(nullptr);
    if (!result)
      return;
    IRRewriter rewriter(op);
    rewriter.replaceOp(op, rewriter.createOrFold<tensor::CastOp>(
                               op->getLoc(), op->getResultTypes()[0], result));
  });
}
