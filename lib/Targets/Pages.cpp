// What the kernels of paged attention have in common on every device.

#include "Pages.h"
#include "baton/Kernels/Decoding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::baton;
using ext::kPageSlots;

constexpr double kLargestF16 = 65504;

Pages::Pages(KernelBuilder &builder, ext::PagedAttentionOp op)
    : heads(op.getQuery().getType().getDimSize(2)),
      sharedHeads(op.getKey().getType().getDimSize(2)),
      depth(op.getKey().getType().getDimSize(3)),
      features(op.getValue().getType().getDimSize(3)), b(builder), op(op) {}

Value Pages::readIndex(Value buffer, ValueRange at) {
  return arith::IndexCastOp::create(b, b.getIndexType(), b.load(buffer, at));
}

Pages::Token Pages::getToken(Value row, Value column) {
  return {row, column, readIndex(op.getPositions(), {row, column}),
          readIndex(op.getStarts(), {row, column})};
}

Value Pages::getFirstVisible(Value position) {
  IntegerAttr window = op.getWindowAttr();
  return window ? b.max(b.sub(position, window.getInt() - 1), 0) : b.index(0);
}

Value Pages::locate(const Token &token, Value page, Value head) {
  auto clamp = [&](Value index, Value buffer) -> Value {
    return arith::MinUIOp::create(b, index, b.sub(b.getSize(buffer, 0), 1));
  };
  Value entry = clamp(b.add(token.start, page), op.getTable());
  Value number = clamp(readIndex(op.getTable(), entry), op.getPages());
  return b.mul(b.add(b.mul(number, sharedHeads), head),
               (depth + features) * kPageSlots);
}

void Pages::check(const Token &token) {
  auto require = [&](Value index, Value buffer, StringRef message) {
    cf::AssertOp::create(b,
                         arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                               index, b.getSize(buffer, 0)),
                         message);
  };
  Value first = b.div(getFirstVisible(token.position), kPageSlots);
  Value end = b.add(b.div(token.position, kPageSlots), 1);
  b.loop(first, end, 1, {}, [&](Value page) {
    Value entry = b.add(token.start, page);
    require(entry, op.getTable(), "a position lies outside the table of pages");
    require(readIndex(op.getTable(), entry), op.getPages(),
            "the table names a page that does not exist");
  });
}

Value Pages::convert(Value value, Type element) {
  auto retype = [&](Type scalar) -> Type {
    auto vector = dyn_cast<VectorType>(value.getType());
    return vector ? vector.clone(scalar) : scalar;
  };
  if (getElementTypeOrSelf(value) == element)
    return value;
  if (!getElementTypeOrSelf(value).isF32())
    value = arith::ExtFOp::create(b, retype(b.getF32Type()), value);
  return element.isF32()
             ? value
             : arith::TruncFOp::create(b, retype(element), value).getResult();
}

void Pages::store(const Token &token, Value head, bool isKey, Value feature,
                  Value place) {
  Value element = b.load(isKey ? op.getKey() : op.getValue(),
                         {token.row, token.column, head, feature});
  Type stored = getElementTypeOrSelf(op.getPages());
  // One infinity would make NaN of all that follows in its sequence.
  if (stored.isF16() && !element.getType().isF16()) {
    element = convert(element, b.getF32Type());
    for (auto [beyond, limit] :
         {std::pair{arith::CmpFPredicate::OGT, kLargestF16},
          {arith::CmpFPredicate::OLT, -kLargestF16}}) {
      Value bound = buildConstantLike(b, element, limit);
      element = b.choose(arith::CmpFOp::create(b, beyond, element, bound),
                         bound, element);
    }
  }
  Value slot = b.rem(token.position, kPageSlots);
  Value within =
      isKey ? b.add(b.mul(feature, kPageSlots), slot)
            : b.add(b.add(b.mul(slot, features), feature), depth * kPageSlots);
  b.store(convert(element, stored), getElements(), b.add(place, within));
}

Value Pages::finishScore(Value product) {
  auto scale = [&](Value x, double factor) -> Value {
    return arith::MulFOp::create(b, x, buildConstantLike(b, x, factor));
  };
  double factor = op.getScale().convertToDouble();
  if (!op.getCapAttr())
    return scale(product, factor);
  double cap = op.getCapAttr().getValueAsDouble();
  return scale(math::TanhOp::create(b, scale(product, factor / cap)), cap);
}
