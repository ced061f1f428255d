// Lowers the ops that move elements by indices from the data.

#include "IndexedOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

/// Reads the coordinate of `dim` at `point` of the `indices`, if it has one.
static Value readCoordinate(ImplicitLocOpBuilder &b, Value indices,
                            ValueRange point, ArrayRef<int64_t> dims,
                            int64_t dim) {
  const int64_t *found = llvm::find(dims, dim);
  if (found == dims.end())
    return nullptr;
  SmallVector<Value> position(point);
  position.push_back(arith::ConstantIndexOp::create(b, found - dims.begin()));
  return getValueOrCreateCastToIndexLike(
      b, b.getLoc(), b.getIndexType(),
      tensor::ExtractOp::create(b, indices, position));
}

static LogicalResult lowerGather(tensor::GatherOp op,
                                 PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), op.getIndices());
  shape.pop_back();
  int64_t outer = std::ssize(shape);
  int64_t rank = op.getSourceType().getRank();
  bool keepsDims = op.getType().getRank() == outer + rank;
  for (int64_t dim : llvm::seq(rank))
    if (!llvm::is_contained(op.getGatherDims(), dim))
      shape.push_back(tensor::getMixedSize(b, b.getLoc(), op.getSource(), dim));
    else if (keepsDims)
      shape.push_back(b.getIndexAttr(1));

  Value empty =
      tensor::EmptyOp::create(b, shape, op.getType().getElementType());
  auto gather = linalg::GenericOp::create(
      b, empty.getType(), ValueRange(), empty,
      b.getMultiDimIdentityMap(shape.size()),
      SmallVector(shape.size(), utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        SmallVector<Value> point;
        for (int64_t loop : llvm::seq(outer))
          point.push_back(linalg::IndexOp::create(b, loop));
        SmallVector<Value> position;
        for (int64_t dim = 0, loop = outer; dim < rank; ++dim) {
          Value given = readCoordinate(b, op.getIndices(), point,
                                       op.getGatherDims(), dim);
          position.push_back(given ? given : linalg::IndexOp::create(b, loop));
          loop += !given || keepsDims;
        }
        Value element = tensor::ExtractOp::create(b, op.getSource(), position);
        linalg::YieldOp::create(b, element);
      });
  rewriter.replaceOp(
      op, b.createOrFold<tensor::CastOp>(op.getType(), gather.getResult(0)));
  return success();
}

/// Inserts the slice of the source at `point` into `whole`.
static Value scatterSlice(ImplicitLocOpBuilder &b, tensor::ScatterOp op,
                          ValueRange point, Value whole) {
  OpFoldResult zero = b.getIndexAttr(0);
  OpFoldResult one = b.getIndexAttr(1);
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getSource());
  std::fill_n(sizes.begin(), point.size(), one);
  SmallVector<OpFoldResult> offsets = getAsOpFoldResult(point);
  offsets.resize(sizes.size(), zero);
  RankedTensorType type = op.getSourceType();
  Value slice = tensor::ExtractSliceOp::create(
      b, type.clone(type.getShape().drop_front(point.size())), op.getSource(),
      offsets, sizes, SmallVector(sizes.size(), one));

  sizes = tensor::getMixedSizes(b, b.getLoc(), op.getDest());
  offsets.assign(sizes.size(), zero);
  for (int64_t dim : op.getScatterDims()) {
    offsets[dim] =
        readCoordinate(b, op.getIndices(), point, op.getScatterDims(), dim);
    sizes[dim] = one;
  }
  return tensor::InsertSliceOp::create(b, slice, whole, offsets, sizes,
                                       SmallVector(sizes.size(), one));
}

static LogicalResult lowerScatter(tensor::ScatterOp op,
                                  PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  SmallVector<Value> ends = getValueOrCreateConstantIndexOp(
      b, b.getLoc(), tensor::getMixedSizes(b, b.getLoc(), op.getIndices()));
  ends.pop_back();
  SmallVector<Value> zeros(ends.size(), arith::ConstantIndexOp::create(b, 0));
  SmallVector<Value> ones(ends.size(), arith::ConstantIndexOp::create(b, 1));
  scf::LoopNest loops = scf::buildLoopNest(
      b, b.getLoc(), zeros, ends, ones, op.getDest(),
      [&](OpBuilder &, Location, ValueRange point, ValueRange whole) {
        return scf::ValueVector{scatterSlice(b, op, point, whole[0])};
      });
  rewriter.replaceOp(op, loops.results);
  return success();
}

void baton::populateIndexedOpPatterns(RewritePatternSet &patterns) {
  patterns.add(lowerGather);
  patterns.add(lowerScatter);
}
