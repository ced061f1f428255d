// Rewrites the baton_ext ops as upstream ops.

#include "Sorting.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

namespace mlir::baton {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using Access = TensorBuilder::Access;
using Values = SmallVector<Value>;

static Type getSumType(Value tensor) {
  Type element = getElementTypeOrSelf(tensor);
  return element.isF64() ? element : Float32Type::get(tensor.getContext());
}

static Value addProduct(TensorBuilder &b, Value total, Value x, Value y) {
  Value left = b.convert(x, total.getType());
  return b.add(total, b.mul(left, b.convert(y, total.getType())));
}

static Value isExactly(TensorBuilder &b, Value x, double value) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x,
                               b.real(x.getType(), value));
}

namespace {
/// Its loops are the leading dimensions, and then two or three of its own.
class AttentionBuilder {
public:
  AttentionBuilder(TensorBuilder &b, ext::AttentionOp op)
      : b(b), op(op), type(getSumType(op.getQuery())),
        rowSizes(b.getSizes(op.getQuery())), leading(rowSizes.size() - 2) {
    rowSizes.pop_back();
  }

  Value build();

private:
  Access access(Value tensor, ArrayRef<unsigned> own);
  SmallVector<OpFoldResult> getRowsBy(Value tensor, size_t dim);
  Value multiply(const Access &left, const Access &right,
                 ArrayRef<OpFoldResult> sizes);
  Value getScale();
  Value mask(Value scores);
  Value reduceRows(Value scores, double neutral,
                   function_ref<Value(Value, Value)> combine);

  TensorBuilder &b;
  ext::AttentionOp op;
  Type type;
  SmallVector<OpFoldResult> rowSizes;
  size_t leading;
};
} // namespace

Access AttentionBuilder::access(Value tensor, ArrayRef<unsigned> own) {
  SmallVector<AffineExpr> indices = b.getLoops(leading);
  if (leading > 0 && (tensor == op.getKey() || tensor == op.getValue())) {
    int64_t heads = op.getQuery().getType().getDimSize(leading - 1);
    int64_t shared = op.getKey().getType().getDimSize(leading - 1);
    if (shared > 0 && heads > shared)
      indices.back() = indices.back().floorDiv(heads / shared);
  }
  for (unsigned loop : own)
    indices.push_back(b.getAffineDimExpr(leading + loop));
  return {tensor, indices};
}

SmallVector<OpFoldResult> AttentionBuilder::getRowsBy(Value tensor,
                                                      size_t dim) {
  SmallVector<OpFoldResult> sizes = rowSizes;
  sizes.push_back(b.getSizes(tensor)[leading + dim]);
  return sizes;
}

Value AttentionBuilder::multiply(const Access &left, const Access &right,
                                 ArrayRef<OpFoldResult> sizes) {
  return b.loop({left, right}, access(b.fill(sizes, type, 0), {0, 1}),
                [&](ValueRange in) {
                  return Values{addProduct(b, in[2], in[0], in[1])};
                })[0];
}

Value AttentionBuilder::getScale() {
  if (FloatAttr scale = op.getScaleAttr())
    return b.real(type, scale.getValueAsDouble());
  Value depth = b.createOrFold<arith::IndexCastOp>(
      b.getI64Type(), b.toValue(b.getSizes(op.getQuery()).back()));
  // Without features every score is 0, whatever the scale.
  Value positive = b.createOrFold<arith::MaximumFOp>(b.convert(depth, type),
                                                     b.real(type, 1));
  return b.createOrFold<arith::DivFOp>(b.real(type, 1),
                                       b.createOrFold<math::SqrtOp>(positive));
}

Value AttentionBuilder::mask(Value scores) {
  Value scale = getScale();
  SmallVector<Access> inputs = {access(scores, {0, 1})};
  if (auto given = op.getMask()) {
    inputs.push_back(access(given, {0, 1}));
    for (auto [index, size] :
         llvm::zip(inputs[1].indices, given.getType().getShape()))
      index = size == 1 ? b.getAffineConstantExpr(0) : index;
  }
  Value empty = b.empty(getRowsBy(op.getKey(), 0), type);
  return b.loop(inputs, access(empty, {0, 1}), [&](ValueRange in) {
    Value score = b.mul(in[0], scale), hidden = b.real(type, -INFINITY);
    if (op.getMask())
      score = in[1].getType().isFloat() ? b.add(score, b.convert(in[1], type))
                                        : b.select(in[1], score, hidden);
    if (!op.getCausal())
      return Values{score};
    Value query = linalg::IndexOp::create(b, leading);
    Value key = linalg::IndexOp::create(b, leading + 1);
    return Values{b.select(b.isBelow(query, key), hidden, score)};
  })[0];
}

Value AttentionBuilder::reduceRows(Value scores, double neutral,
                                   function_ref<Value(Value, Value)> combine) {
  return b.loop(
      access(scores, {0, 1}), access(b.fill(rowSizes, type, neutral), {0}),
      [&](ValueRange in) { return Values{combine(in[1], in[0])}; })[0];
}

Value AttentionBuilder::build() {
  SmallVector<OpFoldResult> square = getRowsBy(op.getKey(), 0);
  Value scores = mask(multiply(access(op.getQuery(), {0, 2}),
                               access(op.getKey(), {1, 2}), square));
  Value most = reduceRows(scores, -INFINITY, [&](Value x, Value y) -> Value {
    return arith::MaximumFOp::create(b, x, y);
  });
  Value weights =
      b.loop({access(scores, {0, 1}), access(most, {0})},
             access(b.empty(square, type), {0, 1}), [&](ValueRange in) {
               Value seesNone = isExactly(b, in[1], -INFINITY);
               Value shift = b.select(seesNone, b.real(type, 0), in[1]);
               return Values{math::ExpOp::create(b, b.sub(in[0], shift))};
             })[0];
  Value total =
      reduceRows(weights, 0, [&](Value x, Value y) { return b.add(x, y); });
  SmallVector<OpFoldResult> sizes = getRowsBy(op.getValue(), 1);
  Value sums =
      multiply(access(weights, {0, 2}), access(op.getValue(), {2, 1}), sizes);
  Type element = getElementTypeOrSelf(op.getOutput());
  return b.loop({access(sums, {0, 1}), access(total, {0})},
                access(b.empty(sizes, element), {0, 1}), [&](ValueRange in) {
                  Value seesNone = isExactly(b, in[1], 0);
                  Value mean = arith::DivFOp::create(
                      b, in[0], b.select(seesNone, b.real(type, 1), in[1]));
                  return Values{b.convert(mean, element)};
                })[0];
}

static Values decompose(TensorBuilder &b, ext::AttentionOp op) {
  return {AttentionBuilder(b, op).build()};
}

/// The second output carries the total along, and the loops run in order.
static Values decompose(TensorBuilder &b, ext::ScanOp op) {
  SmallVector<OpFoldResult> sizes = b.getSizes(op.getInput());
  Type element = getElementTypeOrSelf(op.getInput());
  Access result{b.empty(sizes, element), b.getLoops(sizes.size())};
  Access total = result;
  total.indices.erase(&total.indices[op.getDimension()]);
  sizes.erase(&sizes[op.getDimension()]);
  total.tensor = b.fill(sizes, element, 0);
  return {b.loop(Access{op.getInput(), result.indices}, {result, total},
                 [&](ValueRange in) {
                   Value position =
                       linalg::IndexOp::create(b, op.getDimension());
                   Value isLater = b.isBelow(b.index(0), position);
                   Value next = b.apply(op.getRegion(), {in[2], in[0]});
                   return Values(2, b.select(isLater, next, in[0]));
                 })[0]};
}

static Values decompose(TensorBuilder &b, ext::RoutedMatmulOp op) {
  SmallVector<OpFoldResult> sizes = b.getSizes(op.getOutput());
  SmallVector<AffineExpr> loops = b.getLoops(3);
  Value weights = op.getWeights();
  Value count = b.toValue(b.getSizes(weights)[0]);
  Value last = b.createOrFold<arith::SubIOp>(count, b.index(1));
  Access routes{op.getRoutes(), {loops[0]}};
  Access sums{b.fill(sizes, getSumType(weights), 0), {loops[0], loops[1]}};
  sums.tensor = b.loop(
      {{op.getRows(), {loops[0], loops[2]}}, routes}, sums, [&](ValueRange in) {
        Value weight = b.read(weights, {b.min(b.toIndex(in[1]), last),
                                        linalg::IndexOp::create(b, 1),
                                        linalg::IndexOp::create(b, 2)});
        return Values{addProduct(b, in[2], in[0], weight)};
      })[0];
  Type element = getElementTypeOrSelf(weights);
  return b.loop({sums, routes}, Access{b.empty(sizes, element), sums.indices},
                [&](ValueRange in) {
                  Value isRouted = b.isBelow(b.toIndex(in[1]), count);
                  Value zero = b.real(in[0].getType(), 0);
                  return Values{
                      b.convert(b.select(isRouted, in[0], zero), element)};
                });
}

namespace {
struct DecomposePass : baton::impl::DecomposePassBase<DecomposePass> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk([&](Operation *any) {
      if (keepRouted && isa<ext::RoutedMatmulOp>(any))
        return;
      TypeSwitch<Operation *>(any)
          .Case<ext::AttentionOp, ext::ScanOp, ext::SortOp, ext::TopkOp,
                ext::ScatterOp, ext::RoutedMatmulOp>([](auto op) {
            TensorBuilder b(op);
            for (auto [old, made] :
                 llvm::zip(op->getResults(), decompose(b, op)))
              old.replaceAllUsesWith(
                  b.createOrFold<tensor::CastOp>(old.getType(), made));
            op.erase();
          });
    });
  }
};
} // namespace
