// Turns concatenations into ops that elementwise fusion can join.

#include "Concatenations.h"
#include "LoopSpace.h"
#include "Matrices.h"
#include "baton/Analysis/Weights.h"

using namespace mlir;
using namespace mlir::baton;

/// Every part is read for each element.
constexpr unsigned kMostParts = 4;

/// Reads each part at an index that wraps around, and chooses one.
static LogicalResult chooseAmongParts(tensor::ConcatOp op,
                                      PatternRewriter &rewriter) {
  auto dim = static_cast<int64_t>(op.getDim());
  if (op.getNumOperands() > kMostParts || op.getType().isDynamicDim(dim) ||
      dependsOnlyOnWeights(op) || llvm::any_of(op.getInputs(), [&](Value part) {
        SmallVector<int64_t> shape(getShape(part));
        return std::exchange(shape[dim], op.getType().getDimSize(dim)) <= 0 ||
               ArrayRef(shape) != op.getType().getShape();
      }))
    return failure();
  TensorBuilder b(op);
  b.setListener(rewriter.getListener());
  SmallVector<OpFoldResult> sizes = b.getSizes(op.getInputs()[0]);
  sizes[dim] = b.getIndexAttr(op.getType().getDimSize(dim));
  Indices loops = b.getLoops(sizes.size());
  SmallVector<Access> parts;
  SmallVector<int64_t> starts = {0};
  for (Value part : op.getInputs()) {
    int64_t size = getShape(part)[dim];
    parts.emplace_back(part, loops).indices[dim] =
        (loops[dim] + (size - starts.back() % size) % size) % size;
    starts.push_back(starts.back() + size);
  }
  Access out{b.empty(sizes, op.getType().getElementType()), loops};
  rewriter.replaceOp(op, b.loop(parts, out, [&](ValueRange in) {
    Value position = linalg::IndexOp::create(b, dim), chosen = in[0];
    for (size_t part = 1; part < parts.size(); ++part)
      chosen = b.select(b.isBelow(position, b.index(starts[part])), chosen,
                        in[part]);
    return SmallVector<Value>{chosen};
  }));
  return success();
}

/// The transpose can then fuse with what reads the slice.
static LogicalResult sliceBeforeTransposing(tensor::ExtractSliceOp slice,
                                            PatternRewriter &rewriter) {
  auto op = slice.getSource().getDefiningOp<linalg::GenericOp>();
  if (!op || !isRearrangement(op) || slice.getDroppedDims().any() ||
      dependsOnlyOnWeights(slice) ||
      !llvm::all_of(slice->getUsers(),
                    llvm::IsaPred<linalg::GenericOp, tensor::DimOp>))
    return failure();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap toInput = maps[0].compose(inversePermutation(maps[1]));
  if (!toInput.isPermutation() || toInput.getNumResults() == 0)
    return failure();
  TensorBuilder b(slice);
  b.setListener(rewriter.getListener());
  auto permute = [&](ArrayRef<OpFoldResult> values) {
    return applyPermutationMap(toInput, values);
  };
  Value part = tensor::ExtractSliceOp::create(
      b, op.getInputs()[0], permute(slice.getMixedOffsets()),
      permute(slice.getMixedSizes()), permute(slice.getMixedStrides()));
  Value empty = tensor::EmptyOp::create(b, slice.getType(), slice.getSizes());
  rewriter.replaceOp(
      slice, b.loop({{part, Indices(toInput.getResults())}},
                    {{empty, b.getLoops(toInput.getNumDims())}},
                    [](ValueRange in) { return SmallVector<Value>{in[0]}; }));
  return success();
}

void baton::populateConcatenationPatterns(RewritePatternSet &patterns) {
  patterns.add(chooseAmongParts);
  patterns.add(sliceBeforeTransposing);
}
