// Recognises a weight that is computed from small levels and shared scales.

#include "Weights/ScaledLevels.h"
#include "Weights/IntegerRange.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;

/// A longer run with one scale is cut into groups of no more than this.
constexpr int64_t kMaxGroup = 256;
constexpr int64_t kGroupUnit = 8;
/// Every float of 16 bits holds the integers up to this.
constexpr int64_t kMaxExact = 256;

Value baton::skipWidening(Value value) {
  while (auto widening = value.getDefiningOp<arith::ExtFOp>())
    value = widening.getIn();
  return value;
}

namespace {
/// (level + shift) * scale + offset, where the last two are f32 or null.
struct LinearForm {
  Value level;
  bool isUnsigned = false;
  int64_t least = 0;
  int64_t most = 0;
  int64_t shift = 0;
  Value scale = {};
  Value offset = {};
  Type rounded = {};
  /// Whether more arithmetic followed a rounding.
  bool roundedEarly = false;
  bool isApproximate = false;

  bool isWhole() const {
    return !scale && !offset && least + shift >= -kMaxExact &&
           most + shift <= kMaxExact;
  }
  bool hasFourBits() const {
    return !level.getType().isFloat() && most - least < 16;
  }
};

class Matcher {
public:
  /// With an `index`, a group is the steps that have the same, out of `groups`.
  Matcher(Element &element, int64_t group, Value index = {}, int64_t groups = 0)
      : element(element), b(element.getBuilder()), group(group), index(index),
        groups(groups) {}

  std::optional<ScaledLevels> matchWeight(Value weight) {
    std::optional<LinearForm> form = match(weight);
    if (!form || (form->roundedEarly && !form->rounded))
      return std::nullopt;
    return encode(*form);
  }

private:
  std::optional<LinearForm> match(Value value);
  ScaledLevels encode(const LinearForm &form);
  bool isShared(Value value);
  std::optional<LinearForm> matchLevel(Value level, bool isUnsigned);
  std::optional<LinearForm> matchInteger(Value integer);
  std::optional<LinearForm> matchArithmetic(Operation *op);
  void add(LinearForm &form, Value term, bool negates);
  void multiply(LinearForm &form, Value factor);
  Value toF32(Value value) { return b.convert(value, b.getF32Type()); }
  Value real(double value) { return b.real(b.getF32Type(), value); }

  Element &element;
  TensorBuilder &b;
  int64_t group;
  Value index;
  int64_t groups;
};
} // namespace

/// Whether `value` is the same throughout each group.
bool Matcher::isShared(Value value) {
  if (index)
    return !dependsOn(
        element.findIndices(value, [&](Value part) { return part == index; }),
        1);
  ArrayRef<int64_t> sizes = element.getSpace().getSizes();
  LoopSpace grouped(
      b.getContext(),
      {sizes[0], llvm::divideCeilSigned(sizes[1], group), sizes[2], group});
  Indices counters = grouped.getCounters(3);
  counters[1] = counters[1] * group + grouped.getCounter(3);
  return !dependsOn(grouped.compose(element.findIndices(value), counters), 3);
}

std::optional<LinearForm> Matcher::matchLevel(Value level, bool isUnsigned) {
  ConstantIntRanges range = findIntegerRange(level, &element);
  if (isUnsigned ? !range.umax().isIntN(16) : !fitsInBits(level, 16, &element))
    return std::nullopt;
  auto read = [&](const APInt &bound) {
    return isUnsigned ? static_cast<int64_t>(bound.getZExtValue())
                      : bound.getSExtValue();
  };
  LinearForm form{level, isUnsigned,
                  read(isUnsigned ? range.umin() : range.smin()),
                  read(isUnsigned ? range.umax() : range.smax())};
  return form.most - form.least < 256 ? std::optional(form) : std::nullopt;
}

/// A zero point is taken out of the level if that makes the level narrower.
std::optional<LinearForm> Matcher::matchInteger(Value integer) {
  std::optional<LinearForm> whole = matchLevel(integer, /*isUnsigned=*/false);
  while (auto widening = integer.getDefiningOp<arith::ExtSIOp>())
    integer = widening.getIn();
  Operation *op = integer.getDefiningOp();
  if ((whole && whole->hasFourBits()) ||
      !isa_and_present<arith::AddIOp, arith::SubIOp>(op) ||
      !isShared(op->getOperand(1)))
    return whole;
  // No zero point is so large that 32 bits overflow, but fewer may.
  unsigned bits = integer.getType().getIntOrFloatBitWidth();
  if (bits < 32 && !llvm::all_of(
                       op->getOperands(),
                       [&](Value operand) {
                         return bits > 1 &&
                                fitsInBits(operand, bits - 1, &element);
                       }))
    return whole;
  std::optional<LinearForm> part = matchLevel(op->getOperand(0), false);
  if (!part || (whole && !part->hasFourBits()))
    return whole;
  add(*part, op->getOperand(1), isa<arith::SubIOp>(op));
  return part;
}

void Matcher::add(LinearForm &form, Value term, bool negates) {
  APFloat constant(0.0);
  if (!form.scale &&
      matchPattern(skipWidening(term), m_ConstantFloat(&constant)) &&
      constant.isInteger() &&
      std::abs(constant.convertToDouble()) <= kMaxExact) {
    form.shift +=
        static_cast<int64_t>(constant.convertToDouble()) * (negates ? -1 : 1);
    return;
  }
  term = negates ? arith::NegFOp::create(b, toF32(term)) : toF32(term);
  form.offset = form.offset ? b.add(form.offset, term) : term;
}

void Matcher::multiply(LinearForm &form, Value factor) {
  form.scale = form.scale ? b.mul(form.scale, factor) : factor;
  form.offset = form.offset ? b.mul(form.offset, factor) : Value();
}

std::optional<LinearForm> Matcher::matchArithmetic(Operation *op) {
  bool isSwapped = !isShared(op->getOperand(1));
  Value shared = op->getOperand(isSwapped ? 0 : 1);
  if (!isShared(shared) || (isSwapped && isa<arith::DivFOp>(op)))
    return std::nullopt;
  std::optional<LinearForm> form = match(op->getOperand(isSwapped ? 1 : 0));
  if (!form)
    return std::nullopt;
  form->roundedEarly |= std::exchange(form->rounded, Type()) != Type();
  form->isApproximate |= arith::bitEnumContainsAny(
      cast<arith::ArithFastMathInterface>(op).getFastMathFlagsAttr().getValue(),
      arith::FastMathFlags::afn);
  if (isa<arith::MulFOp>(op))
    multiply(*form, toF32(shared));
  else if (isa<arith::DivFOp>(op))
    multiply(*form, arith::DivFOp::create(b, real(1), toF32(shared)));
  else if (isa<arith::SubFOp>(op) && isSwapped)
    multiply(*form, real(-1));
  if (isa<arith::AddFOp, arith::SubFOp>(op))
    add(*form, shared, isa<arith::SubFOp>(op) && !isSwapped);
  return form;
}

std::optional<LinearForm> Matcher::match(Value value) {
  value = skipWidening(value);
  if (value.getType().isFloat(8))
    return LinearForm{value, false, INT16_MIN, INT16_MAX};
  Operation *op = value.getDefiningOp();
  std::optional<LinearForm> form;
  if (isa_and_present<arith::TruncFOp, arith::NegFOp>(op))
    form = match(op->getOperand(0));
  else if (isa_and_present<arith::SIToFPOp>(op))
    form = matchInteger(op->getOperand(0));
  else if (isa_and_present<arith::UIToFPOp>(op))
    form = matchLevel(op->getOperand(0), /*isUnsigned=*/true);
  else if (isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                           arith::DivFOp>(op))
    form = matchArithmetic(op);
  // A negation rounds nothing.
  if (form && isa<arith::NegFOp>(op)) {
    multiply(*form, real(-1));
    return form;
  }
  auto narrowing = dyn_cast_if_present<arith::TruncFOp>(op);
  bool mayStayWide =
      narrowing && arith::bitEnumContainsAny(narrowing.getFastmath().value_or(
                                                 arith::FastMathFlags::none),
                                             arith::FastMathFlags::contract);
  if (form && value.getType().isFloat(16) && !form->isWhole() && !mayStayWide) {
    form->roundedEarly |= form->rounded && form->rounded != value.getType();
    form->rounded = value.getType();
  }
  return form;
}

ScaledLevels Matcher::encode(const LinearForm &form) {
  Value level = form.level;
  Type type = level.getType();
  // What is taken off a level so that it fits.
  int64_t bias = 0;
  if (!type.isFloat()) {
    auto [least, most] =
        form.hasFourBits() ? std::pair(0, 15) : std::pair(-128, 127);
    // With 8 or 128, a weight of zero decodes as exactly that.
    for (int64_t candidate :
         {form.least - least, int64_t{128}, int64_t{-8}, int64_t{0}})
      if (form.least - candidate >= least && form.most - candidate <= most)
        bias = candidate;
    type = b.getIntegerType(form.hasFourBits() ? 4 : 8);
    level = b.sub(convertScalarToDtype(b, b.getLoc(), level, b.getI32Type(),
                                       form.isUnsigned),
                  arith::ConstantIntOp::create(b, bias, 32));
    level = form.hasFourBits() ? level : b.convert(level, type);
  }
  return {EncodingAttr::get(
              b.getContext(), type, form.hasFourBits() ? 8 : 1, group,
              -bias - form.shift, static_cast<bool>(form.offset),
              static_cast<bool>(index), form.isApproximate, form.rounded),
          level,
          form.scale ? skipWidening(form.scale) : real(1),
          form.offset ? skipWidening(form.offset) : Value(),
          index,
          groups};
}

/// For scales that are looked up by an index along the depth, as GPTQ's are.
static std::optional<ScaledLevels> matchLookups(Element &element,
                                                Value weight) {
  int64_t depth = element.getSpace().getSizes()[1];
  for (Value value : element.findSlice(weight)) {
    auto lookup = value.getDefiningOp<tensor::ExtractOp>();
    if (!lookup)
      continue;
    for (auto [index, size] : llvm::zip(
             lookup.getIndices(), lookup.getTensor().getType().getShape()))
      if (Indices loops = element.findIndices(index);
          size > 0 && size * kGroupUnit <= depth && dependsOn(loops, 1) &&
          !dependsOn(loops, 0) && !dependsOn(loops, 2))
        if (auto found =
                Matcher(element, kGroupUnit, index, size).matchWeight(weight))
          return found;
  }
  return std::nullopt;
}

std::optional<ScaledLevels> ScaledLevels::match(Element &element,
                                                Value weight) {
  if (!weight.getType().isFloat() || weight.getType().isF64() ||
      llvm::none_of(element.findSlice(weight), [](Value value) {
        return value.getType().isFloat(8) ||
               isa_and_present<arith::SIToFPOp, arith::UIToFPOp>(
                   value.getDefiningOp());
      }))
    return std::nullopt;
  // The largest groups that leave no rest come first, unless they are tiny.
  int64_t depth = element.getSpace().getSizes()[1];
  SmallVector<int64_t> groups;
  for (int64_t group = kMaxGroup; group >= 4 * kGroupUnit; group -= kGroupUnit)
    if (depth % group == 0)
      groups.push_back(group);
  for (int64_t group : {128, 64, 32, 24, 16, 8})
    if (group < depth + kGroupUnit)
      groups.push_back(group);
  for (int64_t group : groups)
    if (auto found = Matcher(element, group).matchWeight(weight))
      return found;
  return matchLookups(element, weight);
}
