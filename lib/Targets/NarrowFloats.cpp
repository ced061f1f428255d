// Converts to and from bf16 and the 8-bit floats with integer arithmetic.

#include "NarrowFloats.h"
#include "ScalarBuilder.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::arith;

constexpr uint32_t kF32Fraction = 23;
constexpr uint32_t kF32Bias = 127;
constexpr uint32_t kF32Infinity = 0x7f800000;

namespace {
struct ByteFormat {
  explicit ByteFormat(Type type)
      : hasInfinity(isa<Float8E5M2Type>(type)), fraction(hasInfinity ? 2 : 3),
        bias(hasInfinity ? 15 : 7), overflow(hasInfinity ? 0x7c : 0x7f) {}

  bool hasInfinity;
  uint32_t fraction;
  uint32_t bias;
  /// The least magnitude that is not finite.
  uint32_t overflow;
};
} // namespace

static bool isEmulated(Type type) { return type.isBF16() || type.isFloat(8); }

/// The step between the numbers of a format that are not normal.
static double getQuantum(ByteFormat format) {
  return std::ldexp(1.0, 1 - static_cast<int>(format.bias + format.fraction));
}

static Value decode(ScalarBuilder &b, Value value) {
  ByteFormat format(getElementTypeOrSelf(value));
  Type word = b.shaped(b.getI32Type()), real = b.shaped(b.getF32Type());
  Value bits =
      b.make<ExtUIOp>(word, b.make<BitcastOp>(b.shaped(b.getI8Type()), value));
  Value magnitude = b.make<AndIOp>(bits, b.bits(0x7f));
  Value result = b.make<AddIOp>(
      b.make<ShLIOp>(magnitude, b.bits(kF32Fraction - format.fraction)),
      b.bits((kF32Bias - format.bias) << kF32Fraction));
  result = b.select(b.test(CmpIPredicate::uge, magnitude, format.overflow),
                    b.make<OrIOp>(result, b.bits(kF32Infinity)), result);
  Value small = b.make<SIToFPOp>(real, magnitude);
  small = b.make<MulFOp>(small, b.real(small, getQuantum(format)));
  result = b.select(b.test(CmpIPredicate::ult, magnitude, 1 << format.fraction),
                    b.make<BitcastOp>(word, small), result);
  Value sign = b.make<ShLIOp>(b.make<AndIOp>(bits, b.bits(0x80)), b.bits(24));
  return b.make<BitcastOp>(real, b.make<OrIOp>(result, sign));
}

/// To the nearest, and between two to the even one.
static Value encode(ScalarBuilder &b, Value value, Type type) {
  ByteFormat format(type);
  Type word = b.shaped(b.getI32Type());
  uint32_t dropped = kF32Fraction - format.fraction;
  Value bits = b.make<BitcastOp>(word, value);
  Value magnitude = b.make<AndIOp>(bits, b.bits(0x7fffffff));
  Value isOdd =
      b.make<AndIOp>(b.make<ShRUIOp>(magnitude, b.bits(dropped)), b.bits(1));
  Value result =
      b.make<AddIOp>(b.make<AddIOp>(magnitude, isOdd),
                     b.bits((1 << (dropped - 1)) - 1 -
                            ((kF32Bias - format.bias) << kF32Fraction)));
  result = b.make<MinUIOp>(b.make<ShRUIOp>(result, b.bits(dropped)),
                           b.bits(format.overflow));
  // Adding a number whose last bit is one quantum rounds to a multiple of it.
  Value size = b.make<math::AbsFOp>(value);
  Value small = b.make<AddFOp>(
      size, b.real(size, std::ldexp(getQuantum(format), kF32Fraction)));
  result = b.select(b.test(CmpFPredicate::OLT, size,
                           getQuantum(format) * (1 << format.fraction)),
                    b.make<BitcastOp>(word, small), result);
  result = b.select(b.test(CmpIPredicate::ugt, magnitude, kF32Infinity),
                    b.bits(0x7f), result);
  Value sign = b.make<AndIOp>(b.make<ShRUIOp>(bits, b.bits(24)), b.bits(0x80));
  return b.make<BitcastOp>(
      b.shaped(type),
      b.make<TruncIOp>(b.shaped(b.getI8Type()), b.make<OrIOp>(result, sign)));
}

/// To the neighbour whose last bit is set, so that rounding again does no harm.
static Value roundToOddF32(ScalarBuilder &b, Value value) {
  Type real = b.shaped(b.getF32Type());
  Value near = b.make<TruncFOp>(real, value);
  Value bits = b.make<BitcastOp>(b.shaped(b.getI32Type()), near);
  Value size = b.make<math::AbsFOp>(value);
  Value back = b.make<math::AbsFOp>(b.make<ExtFOp>(value.getType(), near));
  Value lower = b.select(b.make<CmpFOp>(CmpFPredicate::OGT, back, size),
                         b.make<SubIOp>(bits, b.bits(1)), bits);
  return b.make<BitcastOp>(
      real, b.select(b.make<CmpFOp>(CmpFPredicate::ONE, back, size),
                     b.make<OrIOp>(lower, b.bits(1)), bits));
}

/// Goes through f32. Between that and bf16, upstream's patterns convert.
template <typename CastOp>
static LogicalResult expandCast(CastOp op, PatternRewriter &rewriter) {
  Type from = getElementTypeOrSelf(op.getIn());
  Type to = getElementTypeOrSelf(op.getOut());
  if ((!isEmulated(from) && !isEmulated(to)) || (from.isBF16() && to.isF32()) ||
      (from.isF32() && to.isBF16()))
    return failure();
  ScalarBuilder b(op, rewriter);
  Value value = op.getIn();
  if (from.isFloat(8))
    value = decode(b, value);
  else if (from.isF64())
    value = roundToOddF32(b, value);
  else if (!from.isF32())
    value = b.make<ExtFOp>(b.shaped(b.getF32Type()), value);
  if (to.isFloat(8))
    value = encode(b, value, to);
  else if (to.isF64())
    value = b.make<ExtFOp>(op.getType(), value);
  else if (!to.isF32())
    value = b.make<TruncFOp>(op.getType(), value);
  rewriter.replaceOp(op, value);
  return success();
}

/// The one math op that upstream does not extend.
static LogicalResult extendFma(math::FmaOp op, PatternRewriter &rewriter) {
  if (getElementTypeOrSelf(op.getType()).getIntOrFloatBitWidth() >= 32)
    return failure();
  ScalarBuilder b(op, rewriter);
  SmallVector<Value> wide;
  for (Value operand : op->getOperands())
    wide.push_back(b.make<ExtFOp>(b.shaped(b.getF32Type()), operand));
  rewriter.replaceOpWithNewOp<TruncFOp>(
      op, op.getType(), b.make<math::FmaOp>(wide[0], wide[1], wide[2]));
  return success();
}

void baton::populateNarrowFloatPatterns(RewritePatternSet &patterns) {
  patterns.add(expandCast<ExtFOp>);
  patterns.add(expandCast<TruncFOp>);
  patterns.add(extendFma);
  populateExpandBFloat16Patterns(patterns);
}
