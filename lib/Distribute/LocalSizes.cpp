// Makes an op that works on a part of an axis state the sizes of that part.

#include "LocalSizes.h"

using namespace mlir;
using namespace mlir::baton;

void baton::setLocalSizes(Operation *op, const OpAxes &axes,
                          function_ref<Value(const Axis &)> getSize) {
  auto update = [&](SmallVector<OpFoldResult> mixed, unsigned position,
                    Value shaped, const Axis &axis,
                    MutableOperandRange dynamic) {
    int64_t size = cast<ShapedType>(shaped.getType()).getDimSize(axis.dim);
    mixed[position] = ShapedType::isDynamic(size)
                          ? OpFoldResult(getSize(axis))
                          : Builder(op).getIndexAttr(size);
    auto [constants, values] = decomposeMixedValues(mixed);
    dynamic.assign(values);
    return constants;
  };
  if (auto empty = dyn_cast<tensor::EmptyOp>(op)) {
    const Axis &axis = *axes.results[0];
    RankedTensorType type = empty.getType();
    if (!type.isDynamicDim(axis.dim))
      return;
    SmallVector<Value> values = empty.getDynamicSizes();
    unsigned position = type.getDynamicDimIndex(axis.dim);
    if (values.size() < type.getNumDynamicDims())
      values.insert(values.begin() + position, Value());
    values[position] = getSize(axis);
    empty->setOperands(values);
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    expand.setStaticOutputShape(
        update(expand.getMixedOutputShape(), axes.results[0]->dim, expand,
               *axes.results[0], expand.getOutputShapeMutable()));
  } else if (auto part = dyn_cast<tensor::ExtractSliceOp>(op)) {
    part.setStaticSizes(update(part.getMixedSizes(), axes.operands[0]->dim,
                               part, *axes.results[0], part.getSizesMutable()));
  } else if (auto part = dyn_cast<tensor::InsertSliceOp>(op)) {
    part.setStaticSizes(update(part.getMixedSizes(), axes.results[0]->dim,
                               part.getSource(), *axes.operands[0],
                               part.getSizesMutable()));
  }
}
