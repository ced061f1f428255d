// Turns the words of a packed weight back into weights.

#include "baton/Kernels/Decoding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::baton;

static Type withElement(Value value, Type element) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.clone(element) : element;
}

static Value widen(ImplicitLocOpBuilder &b, Value value) {
  Type wide = withElement(value, b.getF32Type());
  return value.getType() == wide ? value
                                 : arith::ExtFOp::create(b, wide, value);
}

Value baton::buildConstantLike(ImplicitLocOpBuilder &b, Value other,
                               double value) {
  Type element = getElementTypeOrSelf(other);
  TypedAttr constant =
      element.isFloat()
          ? TypedAttr(b.getFloatAttr(element, value))
          : b.getIntegerAttr(element, static_cast<int64_t>(value));
  if (auto vector = dyn_cast<VectorType>(other.getType()))
    constant = DenseElementsAttr::get(vector, constant);
  return arith::ConstantOp::create(b, constant);
}

Value baton::decodeLevel(ImplicitLocOpBuilder &b, EncodingAttr encoding,
                         Value word, int64_t position) {
  Type real = withElement(word, b.getF32Type());
  auto constant = [&](int64_t value) {
    return buildConstantLike(b, word, static_cast<double>(value));
  };
  if (encoding.getLevel().isBF16())
    return arith::BitcastOp::create(
        b, real,
        position == 0 ? Value(arith::ShLIOp::create(b, word, constant(16)))
                      : arith::AndIOp::create(b, word, constant(-0x10000)));
  if (encoding.getLevel().isFloat())
    return widen(b, word);
  if (encoding.getLevel().isInteger(4))
    word = arith::AndIOp::create(
        b, b.createOrFold<arith::ShRUIOp>(word, constant(4 * position)),
        constant(15));
  return arith::SIToFPOp::create(b, real, word);
}

static Value multiplyAndAdd(ImplicitLocOpBuilder &b, Value x, Value y,
                            Value term) {
  auto fused = b.getAttr<arith::FastMathFlagsAttr>(
      term ? arith::FastMathFlags::contract : arith::FastMathFlags::none);
  Value product = arith::MulFOp::create(b, x, y, fused);
  return term ? arith::AddFOp::create(b, product, term, fused) : product;
}

Scaling::Scaling(ImplicitLocOpBuilder &b, EncodingAttr encoding,
                 Value storedScale, Value storedOffset)
    : scale(widen(b, storedScale)),
      offset(storedOffset ? widen(b, storedOffset) : Value()),
      rounded(encoding.getRounded()) {
  if (auto zero = static_cast<double>(encoding.getZero()); zero != 0)
    offset =
        multiplyAndAdd(b, scale, buildConstantLike(b, scale, -zero), offset);
}

Value Scaling::apply(ImplicitLocOpBuilder &b, Value level) const {
  Value weight = multiplyAndAdd(b, level, scale, offset);
  return rounded ? widen(b, arith::TruncFOp::create(
                                b, withElement(weight, rounded), weight))
                 : weight;
}

PackedWeight PackedWeight::of(GemmOp op) {
  return {op.getRhs(), op.getEncodingAttr(), op.getScales(), op.getOffsets(),
          op.getGroups()};
}

SmallVector<Value> PackedWeight::getExtras() const {
  return llvm::filter_to_vector(ArrayRef<Value>{scales, offsets, groups},
                                [](Value tensor) { return tensor != Value(); });
}

Value PackedWeight::read(TensorBuilder &b, Value batch, Value step,
                         Value column) const {
  auto divide = [&](Value x, int64_t y) {
    return b.createOrFold<arith::DivUIOp>(x, b.index(y));
  };
  auto remainder = [&](Value x, int64_t y) {
    return b.createOrFold<arith::RemUIOp>(x, b.index(y));
  };
  int64_t width = cast<ShapedType>(words.getType()).getDimSize(3);
  auto readFrom = [&](Value tensor, Value line) {
    return tensor ? b.read(tensor, {batch, divide(column, width), line,
                                    remainder(column, width)})
                  : Value();
  };
  if (!encoding)
    return readFrom(words, step);
  Value word = readFrom(words, divide(step, encoding.getPerWord()));
  if (encoding.getPerWord() > 1) {
    Value bits = b.mul(remainder(step, encoding.getPerWord()),
                       b.index(encoding.getLevel().getIntOrFloatBitWidth()));
    word = arith::ShRUIOp::create(
        b, word, arith::IndexCastOp::create(b, word.getType(), bits));
  }
  Value level = decodeLevel(b, encoding, word, 0);
  if (!scales)
    return level;
  Value group = groups ? b.toIndex(b.read(groups, step))
                       : divide(step, encoding.getGroup());
  Value scale = readFrom(scales, group);
  return Scaling(b, encoding, scale, readFrom(offsets, group)).apply(b, level);
}
