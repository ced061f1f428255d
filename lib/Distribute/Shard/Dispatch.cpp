// Sends each of a rank's routed rows to the rank that has its expert, and back.

#include "Dispatch.h"
#include "baton/Dialect/ExtOps.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;
using Values = SmallVector<Value>;

/// Makes an i64 of each element of a vector. `body` works in indices.
static Value mapIndices(TensorBuilder &b, Value vector,
                        function_ref<Value(Value)> body) {
  TensorBuilder::Access in{vector, b.getLoops(1)};
  TensorBuilder::Access out{b.empty(b.getSizes(vector), b.getI64Type()),
                            in.indices};
  return b.loop(in, out, [&](ValueRange elements) {
    return Values{arith::IndexCastOp::create(b, b.getI64Type(),
                                             body(b.toIndex(elements[0])))};
  })[0];
}

/// The positions of the `keys`, from the least key on.
static Value findOrder(TensorBuilder &b, Value keys) {
  Value positions =
      mapIndices(b, keys, [&](Value) { return linalg::IndexOp::create(b, 0); });
  Values operands = {keys, positions};
  auto sort = ext::SortOp::create(b, TypeRange(operands), operands, 0);
  OpBuilder::InsertionGuard guard(b);
  Block *body =
      b.createBlock(&sort.getRegion(), {}, SmallVector<Type>(4, b.getI64Type()),
                    SmallVector<Location>(4, b.getLoc()));
  ext::YieldOp::create(b,
                       b.isBelow(body->getArgument(0), body->getArgument(1)));
  return sort.getResult(1);
}

static Value pickRows(TensorBuilder &b, Value source, Value positions) {
  return rearrange(b, source, b.getSizes(source), 0, [&](Value row) {
    return b.toIndex(b.read(positions, row));
  });
}

Value Dispatch::findOwners(TensorBuilder &b) {
  return mapIndices(b, routing.own, [&](Value route) {
    Value nobody = b.index(rows.getWidth());
    Value owner = b.select(
        b.isBelow(route, b.index(routing.experts)),
        arith::DivUIOp::create(b, route, b.index(routing.each)), nobody);
    return b.select(rows.isPadding(b, linalg::IndexOp::create(b, 0),
                                   routing.routes, routing.axis),
                    nobody, owner);
  });
}

Value Dispatch::countRows(TensorBuilder &b) {
  Type i64 = b.getI64Type();
  int64_t width = rows.getWidth();
  SmallVector<AffineExpr> loops = b.getLoops(3);
  Value zeros = arith::ConstantOp::create(
      b, b.getZeroAttr(RankedTensorType::get({1, width}, i64)));
  TensorBuilder::Access in{owners, {loops[2]}},
      out{zeros, {loops[0], loops[1]}};
  Value own = b.loop(in, out, [&](ValueRange elements) {
    Value isHere = arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                         b.toIndex(elements[0]),
                                         linalg::IndexOp::create(b, 1));
    return Values{b.add(elements[1], arith::ExtUIOp::create(b, i64, isHere))};
  })[0];
  Value post = AllGatherOp::create(
      b, b.getType<TicketType>(RankedTensorType::get({width, width}, i64)), own,
      0);
  return rows.await(b, post, routing.routes, 0);
}

Dispatch::Dispatch(RowBuilder &rows, const Routing &routing)
    : rows(rows), routing(routing) {
  TensorBuilder b = buildAfter(routing.own);
  owners = findOwners(b);
  order = findOrder(b, owners);
  counts = countRows(b);
}

Value Dispatch::exchange(TensorBuilder &b, Value whole, Value sent,
                         bool isReturn) {
  auto type = cast<RankedTensorType>(sent.getType());
  SmallVector<int64_t> shape(type.getShape());
  if (!type.isDynamicDim(0))
    shape[0] =
        isReturn ? shape[0] / rows.getWidth() : shape[0] * rows.getWidth();
  Value post = CountedAllToAllOp::create(
      b, b.getType<TicketType>(type.clone(shape)), sent, counts, isReturn);
  rows.countCopy(whole, rows.getShare());
  return rows.await(b, post, whole, rows.getShare() * (1 - rows.getShare()));
}

Value Dispatch::send(Value whole, Value own) {
  TensorBuilder b = buildAfter({own, counts});
  return exchange(b, whole, pickRows(b, own, order), /*isReturn=*/false);
}

/// They travel counted from 1, so that the zeros after them name no matrix.
Value Dispatch::sendRoutes() {
  TensorBuilder b = buildAfter(counts);
  Value arrived = send(
      routing.routes, mapIndices(b, routing.own, [&](Value route) {
        return b.add(arith::RemUIOp::create(b, route, b.index(routing.each)),
                     b.index(1));
      }));
  b.setInsertionPointAfterValue(arrived);
  return mapIndices(b, arrived,
                    [&](Value route) { return b.sub(route, b.index(1)); });
}

Value Dispatch::combine(Value whole, Value answers) {
  TensorBuilder b = buildAfter(answers);
  Value places = findOrder(b, order);
  return pickRows(b, exchange(b, whole, answers, /*isReturn=*/true), places);
}
