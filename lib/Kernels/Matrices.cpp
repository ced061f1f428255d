// Views a tensor as a batch of matrices, and back.

#include "Matrices.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"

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

static Labels keepPresent(const Labels &labels) {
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
  Labels own = keepPresent(labels);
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
                    matrices, groupRuns(keepPresent(labels))),
                groupRuns(labels), sizes);
}

ArrayRef<int64_t> baton::getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

/// Takes `labels` to the other side of `op`, which is its source if
/// `backwards`. Fails unless it is a reshape that keeps the batch, rows and
/// columns apart.
static bool relabel(Operation *op, Labels &labels, bool backwards) {
  SmallVector<ReassociationIndices> groups;
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  if (expand)
    groups = expand.getReassociationIndices();
  else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
    groups = collapse.getReassociationIndices();
  ArrayRef<int64_t> shape = groups.empty() ? ArrayRef<int64_t>()
                            : backwards    ? getShape(op->getOperand(0))
                                           : getShape(op->getResult(0));
  Labels next;
  for (auto [number, group] : llvm::enumerate(groups)) {
    if (backwards == !expand) {
      for (int64_t dim : group)
        next.push_back(shape[dim] == 1 ? kUnitLabel : labels[number]);
      continue;
    }
    int &label = next.emplace_back(kUnitLabel);
    for (int64_t dim : group) {
      if (label != kUnitLabel && labels[dim] != kUnitLabel &&
          labels[dim] != label)
        return false;
      label = std::max(label, labels[dim]);
    }
  }
  if (!next.empty())
    labels = next;
  return !next.empty();
}

std::optional<Labels> baton::labelInput(const TensorBuilder::Access &access,
                                        const Labels &loops) {
  Labels labels;
  int64_t last = -1;
  for (auto [index, size] :
       llvm::zip(access.indices, getShape(access.tensor))) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (size != 1 && (!loop || loop.getPosition() <= last))
      return std::nullopt;
    last = size == 1 ? last : loop.getPosition();
    labels.push_back(size == 1 ? kUnitLabel : loops[last]);
    if (size != 1 && labels.back() == kUnitLabel)
      return std::nullopt;
  }
  for (int label : labels)
    if (label != kUnitLabel &&
        llvm::count(labels, label) != llvm::count(loops, label))
      return std::nullopt;
  return labels;
}

Labels baton::labelMatrices(Value matrices) {
  Labels labels;
  for (auto [dim, size] : llvm::enumerate(getShape(matrices)))
    labels.push_back(size == 1 ? kUnitLabel : static_cast<int>(dim));
  return labels;
}

MatrixReader::MatrixReader(Value matrices)
    : op(getOnlyReader(matrices)), tensor(matrices),
      labels(labelMatrices(matrices)) {
  for (; op && relabel(op, labels, /*backwards=*/false);
       op = getOnlyReader(tensor))
    tensor = op->getResult(0);
}

MatrixWriter::MatrixWriter(OpOperand &matrices)
    : tensor(matrices.get()), labels(labelMatrices(tensor)) {
  for (Operation *reader = matrices.getOwner();; reader = op) {
    op = getOnlyReader(tensor) == reader ? tensor.getDefiningOp() : nullptr;
    if (!op || !relabel(op, labels, /*backwards=*/true))
      return;
    tensor = op->getOperand(0);
  }
}

Value baton::copyReshapes(OpBuilder &builder, Value tensor, Value source,
                          Value replacement) {
  if (tensor == source)
    return replacement;
  Operation *reshape = tensor.getDefiningOp();
  replacement =
      copyReshapes(builder, reshape->getOperand(0), source, replacement);
  Operation *copy = builder.clone(*reshape);
  copy->setOperand(0, replacement);
  copy->getResult(0).setType(cast<ShapedType>(tensor.getType())
                                 .clone(getElementTypeOrSelf(replacement)));
  return copy->getResult(0);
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

Type baton::getSumType(Type result) {
  return result.getIntOrFloatBitWidth() < 32
             ? Float32Type::get(result.getContext())
             : result;
}

Value baton::addInitialValue(TensorBuilder &b, Value sums, Value init,
                             ArrayRef<OpFoldResult> sizes) {
  Type type = getElementTypeOrSelf(init), wide = getSumType(type);
  SmallVector<AffineExpr> loops = b.getLoops(sizes.size());
  if (startsFromZero(init))
    sums = convertElements(b, sums, type);
  else
    sums = b.loop({{sums, loops}, {init, loops}},
                  {{b.empty(sizes, type), loops}}, [&](ValueRange in) {
                    Value sum = b.convert(in[0], wide);
                    return SmallVector<Value>{
                        b.convert(b.add(sum, b.convert(in[1], wide)), type)};
                  })[0];
  return b.createOrFold<tensor::CastOp>(init.getType(), sums);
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
