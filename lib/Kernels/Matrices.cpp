// Views a tensor as a batch of matrices, and back.

#include "Matrices.h"

using namespace mlir;
using namespace mlir::baton;

/// Merges runs of equal labels. A dimension of size 1 joins a neighbour.
static SmallVector<ReassociationIndices> groupRuns(const Labels &labels) {
  SmallVector<ReassociationIndices> groups(1);
  int current = kUnitLabel;
  for (auto [dim, label] : llvm::enumerate(labels)) {
    if (label != kUnitLabel && current != kUnitLabel && label != current)
      groups.emplace_back();
    current = label == kUnitLabel ? current : label;
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  return groups;
}

static Labels labelMatrices(const Labels &labels) {
  Labels own;
  for (int label : llvm::seq(3))
    own.push_back(llvm::is_contained(labels, label) ? label : kUnitLabel);
  return own;
}

static Value expand(TensorBuilder &b, Value flat,
                    ArrayRef<ReassociationIndices> groups,
                    ArrayRef<OpFoldResult> sizes) {
  return b.createOrFold<tensor::ExpandShapeOp>(
      RankedTensorType::get(decomposeMixedValues(sizes).first,
                            getElementTypeOrSelf(flat)),
      flat, groups, sizes);
}

Value baton::toMatrices(TensorBuilder &b, Value tensor, const Labels &labels) {
  SmallVector<OpFoldResult> sizes(3, b.getIndexAttr(1));
  if (labels.empty())
    return expand(b, tensor, {}, sizes);
  Value flat =
      b.createOrFold<tensor::CollapseShapeOp>(tensor, groupRuns(labels));
  Labels own = labelMatrices(labels);
  int64_t next = 0;
  for (auto [size, label] : llvm::zip(sizes, own))
    if (label != kUnitLabel)
      size = tensor::getMixedSize(b, b.getLoc(), flat, next++);
  return expand(b, flat, groupRuns(own), sizes);
}

Value baton::fromMatrices(TensorBuilder &b, Value matrices,
                          const Labels &labels, ArrayRef<OpFoldResult> sizes) {
  return expand(b,
                b.createOrFold<tensor::CollapseShapeOp>(
                    matrices, groupRuns(labelMatrices(labels))),
                groupRuns(labels), sizes);
}

Value baton::convertElements(TensorBuilder &b, Value tensor, Type type) {
  if (getElementTypeOrSelf(tensor) == type)
    return tensor;
  SmallVector<OpFoldResult> sizes = b.getSizes(tensor);
  SmallVector<AffineExpr> loops = b.getLoops(sizes.size());
  return b.loop({{tensor, loops}}, {{b.empty(sizes, type), loops}},
                [&](ValueRange in) {
                  return SmallVector<Value>{b.convert(in[0], type)};
                })[0];
}

Value baton::padToMultiple(TensorBuilder &b, Value tensor, int64_t dim,
                           int64_t unit) {
  auto type = cast<RankedTensorType>(tensor.getType());
  int64_t missing = (unit - type.getDimSize(dim) % unit) % unit;
  if (missing == 0)
    return tensor;
  SmallVector<OpFoldResult> low(type.getRank(), b.getIndexAttr(0)), high = low;
  high[dim] = b.getIndexAttr(missing);
  Value zero =
      arith::ConstantOp::create(b, b.getZeroAttr(type.getElementType()));
  return tensor::PadOp::create(b, Type(), tensor, low, high, zero);
}
