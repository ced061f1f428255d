// Builds the ops that give each rank some rows of a tensor, and that join them.

#include "RowBuilder.h"
#include "Choices.h"
#include "LocalSizes.h"
#include "PartBuilder.h"
#include "baton/Analysis/Cost.h"
#include "baton/Dialect/Utils.h"

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::baton::shard;
using arith::DivUIOp;
using arith::RemUIOp;

static func::FuncOp getFunction(Value value) {
  return value.getParentRegion()->getParentOfType<func::FuncOp>();
}

TensorBuilder shard::buildAfter(ValueRange values) {
  Value last = values[0];
  for (Value value : values)
    if (Operation *op = value.getDefiningOp();
        op &&
        (isa<BlockArgument>(last) || last.getDefiningOp()->isBeforeInBlock(op)))
      last = value;
  TensorBuilder b(values[0].getLoc());
  b.setInsertionPointAfterValue(last);
  return b;
}

Value shard::rearrange(TensorBuilder &b, Value source,
                       ArrayRef<OpFoldResult> shape, unsigned dim,
                       function_ref<Value(Value)> find) {
  return b.generate(shape, getElementTypeOrSelf(source), [&](ValueRange own) {
    SmallVector<Value> at(own);
    at[dim] = find(at[dim]);
    return b.read(source, at);
  });
}

Polynomial RowBuilder::countRows(Value whole, const Axis &axis) {
  return *sizes.getSize(whole, axis.dim).divideExactly(axis.outer * axis.inner);
}

bool RowBuilder::isEven(Value whole, const Axis &axis) {
  std::optional<int64_t> count = countRows(whole, axis).asConstant();
  return axis.outer == 1 && count && *count % width == 0;
}

Value RowBuilder::getLength(TensorBuilder &b, const Polynomial &count,
                            const Polynomial &scale) {
  return b.createOrFold<arith::MulIOp>(
      b.createOrFold<DivUIOp>(materialize(b, count + (width - 1)),
                              b.index(width)),
      materialize(b, scale));
}

RankedTensorType RowBuilder::getType(Value whole, const Axis &axis,
                                     const Polynomial &count,
                                     const Polynomial &scale) {
  auto type = cast<RankedTensorType>(whole.getType());
  SmallVector<int64_t> shape(type.getShape());
  if (!type.isDynamicDim(axis.dim))
    shape[axis.dim] = llvm::divideCeilSigned(*count.asConstant(), width) *
                      *(axis.outer * axis.inner * scale).asConstant();
  return type.clone(shape);
}

SmallVector<OpFoldResult> RowBuilder::getShape(TensorBuilder &b, Value whole,
                                               const Axis &axis,
                                               int64_t parts) {
  SmallVector<OpFoldResult> shape;
  for (auto [dim, size] : llvm::enumerate(sizes.getSizes(whole))) {
    Value length = dim == axis.dim && parts > 0
                       ? getLength(b, countRows(whole, axis),
                                   axis.outer * axis.inner * parts)
                       : materialize(b, size);
    shape.push_back(cast<ShapedType>(whole.getType()).isDynamicDim(dim)
                        ? length
                        : getAsOpFoldResult(length));
  }
  return shape;
}

/// For padding it is beyond the last.
Value RowBuilder::findRow(TensorBuilder &b, Value index, Value rank,
                          Value whole, const Axis &axis) {
  Value each = getLength(b, countRows(whole, axis));
  Value row = b.createOrFold<DivUIOp>(index, materialize(b, axis.inner));
  return b.add(b.mul(rank, each),
               axis.outer == 1 ? row : RemUIOp::create(b, row, each));
}

Value RowBuilder::findWholeIndex(TensorBuilder &b, Value index, Value rank,
                                 Value whole, const Axis &axis) {
  Polynomial count = countRows(whole, axis);
  Value inner = materialize(b, axis.inner);
  Value row =
      b.min(findRow(b, index, rank, whole, axis), materialize(b, count - 1));
  if (axis.outer != 1)
    row = b.add(
        row, b.mul(DivUIOp::create(b, index, getLength(b, count, axis.inner)),
                   materialize(b, count)));
  return b.add(b.mul(row, inner), b.createOrFold<RemUIOp>(index, inner));
}

Value RowBuilder::isPadding(TensorBuilder &b, Value index, Value whole,
                            const Axis &axis) {
  return b.isBelow(
      materialize(b, countRows(whole, axis) - 1),
      findRow(b, index, readRankIndex(b, getFunction(whole)), whole, axis));
}

void RowBuilder::countCopy(Value whole, double share) {
  cost.flops += kCopyCost * share * estimateElements(whole, sizes);
}

Value RowBuilder::await(TensorBuilder &b, Value post, Value whole,
                        double share) {
  cost.bytes += kLatencyBytes + share * estimateBytes(whole, sizes);
  return WaitOp::create(b, post).getValue();
}

Value RowBuilder::cut(const Axis &axis, Value whole) {
  TensorBuilder b = buildAfter(whole);
  countCopy(whole, getShare());
  return rearrange(
      b, whole, getShape(b, whole, axis, 1), axis.dim, [&](Value index) {
        return findWholeIndex(b, index, readRankIndex(b, getFunction(whole)),
                              whole, axis);
      });
}

Value RowBuilder::reduceScatter(const Axis &axis, Value partial) {
  TensorBuilder b = buildAfter(partial);
  Polynomial count = countRows(partial, axis);
  Value inOrder = partial;
  if (!isEven(partial, axis)) {
    countCopy(partial, 1);
    Value length = getLength(b, count, axis.outer * axis.inner);
    inOrder = rearrange(b, partial, getShape(b, partial, axis, width), axis.dim,
                        [&](Value index) {
                          return findWholeIndex(
                              b, RemUIOp::create(b, index, length),
                              DivUIOp::create(b, index, length), partial, axis);
                        });
  }
  Value post = ReduceScatterOp::create(
      b, b.getType<TicketType>(getType(partial, axis, count, 1)),
      Reduction::Sum, inOrder, axis.dim);
  return await(b, post, partial, 1 - getShare());
}

Value RowBuilder::gather(Value whole, const Axis &axis, Value own) {
  TensorBuilder b = buildAfter(own);
  Polynomial count = countRows(whole, axis);
  Value post = AllGatherOp::create(
      b, b.getType<TicketType>(getType(whole, axis, count, width)), own,
      axis.dim);
  Value joined = await(b, post, whole, 1 - getShare());
  if (isEven(whole, axis))
    return joined;
  countCopy(whole, 1);
  Value each = getLength(b, count), inner = materialize(b, axis.inner);
  return rearrange(
      b, joined, getShape(b, whole, axis, 0), axis.dim, [&](Value index) {
        Value rows = materialize(b, count);
        Value counted = b.createOrFold<DivUIOp>(index, inner);
        Value row = RemUIOp::create(b, counted, rows);
        Value stretch = b.add(
            b.mul(DivUIOp::create(b, row, each), materialize(b, axis.outer)),
            DivUIOp::create(b, counted, rows));
        Value place =
            b.add(b.mul(stretch, each), RemUIOp::create(b, row, each));
        return b.add(b.mul(place, inner),
                     b.createOrFold<RemUIOp>(index, inner));
      });
}

Operation *
RowBuilder::copy(Operation *op, const OpAxes &axes, const Polynomial &count,
                 const Polynomial &scale,
                 function_ref<Value(Value, const Axis &)> getOperand) {
  SmallVector<Value> operands = op->getOperands();
  for (auto [operand, axis] : llvm::zip(operands, axes.operands))
    if (axis)
      operand = getOperand(operand, *axis);
  TensorBuilder b(op);
  Operation *own = b.clone(*op);
  own->setOperands(operands);
  for (auto [whole, part, axis] :
       llvm::zip(op->getResults(), own->getResults(), axes.results))
    part.setType(getType(whole, *axis, count, scale));
  b.setInsertionPoint(own);
  setLocalSizes(own, axes, [&](const Axis &axis) {
    return getLength(b, count, axis.outer * axis.inner * scale);
  });
  return own;
}
