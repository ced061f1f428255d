// Lowers the ops that move elements by computed indices.

#include "IndexedOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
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

/// Replaces `op` by a tensor whose elements `compute` gives from their indices.
static LogicalResult generate(PatternRewriter &rewriter, Operation *op,
                              ArrayRef<OpFoldResult> shape,
                              function_ref<Value(ArrayRef<Value>)> compute) {
  Location loc = op->getLoc();
  Type type = op->getResultTypes()[0];
  Value empty =
      tensor::EmptyOp::create(rewriter, loc, shape, getElementTypeOrSelf(type));
  auto made = linalg::GenericOp::create(
      rewriter, loc, empty.getType(), ValueRange(), empty,
      rewriter.getMultiDimIdentityMap(shape.size()),
      SmallVector(shape.size(), utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        SmallVector<Value> loops;
        for (size_t loop : llvm::seq(shape.size()))
          loops.push_back(linalg::IndexOp::create(rewriter, loc, loop));
        linalg::YieldOp::create(rewriter, loc, compute(loops));
      });
  rewriter.replaceOp(
      op, rewriter.createOrFold<tensor::CastOp>(loc, type, made.getResult(0)));
  return success();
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

  return generate(rewriter, op, shape, [&](ArrayRef<Value> loops) -> Value {
    b.setInsertionPointToEnd(rewriter.getInsertionBlock());
    SmallVector<Value> position;
    for (int64_t dim = 0, loop = outer; dim < rank; ++dim) {
      Value given = readCoordinate(b, op.getIndices(), loops.take_front(outer),
                                   op.getGatherDims(), dim);
      position.push_back(given ? given : loops[loop]);
      loop += !given || keepsDims;
    }
    return tensor::ExtractOp::create(b, op.getSource(), position);
  });
}

/// For each outer dimension of a packed tensor, the plain one that it tiles.
static SmallVector<int64_t> getOuterDims(auto op, int64_t rank) {
  return op.getOuterDimsPerm().empty() ? llvm::to_vector(llvm::seq(rank))
                                       : llvm::to_vector(op.getOuterDimsPerm());
}

/// The op's verifier can check only tiles and sizes that are constants.
static void checkTiles(auto op, Value plain, Value packed, OpBuilder &builder) {
  using arith::CmpIPredicate;
  ImplicitLocOpBuilder b(op.getLoc(), builder);
  int64_t rank = cast<ShapedType>(plain.getType()).getRank();
  SmallVector<int64_t> outer = getOuterDims(op, rank);
  auto size = [&](Value tensor, int64_t dim) {
    return b.createOrFold<tensor::DimOp>(tensor, dim);
  };
  auto require = [&](CmpIPredicate predicate, Value x, Value y) {
    cf::AssertOp::create(b, arith::CmpIOp::create(b, predicate, x, y),
                         "the tiles do not agree with the tensors' sizes");
  };
  for (auto [index, dim, given] :
       llvm::enumerate(op.getInnerDimsPos(), op.getMixedTiles())) {
    Value tile = getValueOrCreateConstantIndexOp(b, b.getLoc(), given);
    Value count = size(packed, llvm::find(outer, dim) - outer.begin());
    require(CmpIPredicate::eq, size(packed, rank + index), tile);
    require(CmpIPredicate::sge, arith::MulIOp::create(b, count, tile),
            size(plain, dim));
  }
}

/// Upstream's lowering of these two needs tiles that are constants.
static LogicalResult lowerPack(linalg::PackOp op, PatternRewriter &rewriter) {
  if (op.getInnerTiles().empty() && succeeded(linalg::lowerPack(rewriter, op)))
    return success();
  checkTiles(op, op.getSource(), op.getDest(), rewriter);
  Location loc = op.getLoc();
  int64_t rank = op.getSourceRank();
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(rewriter, loc, op.getSource());
  auto shape = tensor::getMixedSizes(rewriter, loc, op.getDest());
  return generate(rewriter, op, shape, [&](ArrayRef<Value> loops) -> Value {
    ImplicitLocOpBuilder b(loc, rewriter);
    SmallVector<Value> position(rank);
    for (auto [dim, loop] : llvm::zip(getOuterDims(op, rank), loops))
      position[dim] = loop;
    Value isInside = arith::ConstantIntOp::create(b, 1, /*width=*/1);
    for (auto [dim, tile, loop] :
         llvm::zip(op.getInnerDimsPos(), op.getMixedTiles(),
                   loops.drop_front(rank))) {
      Value &place = position[dim];
      place = arith::AddIOp::create(
          b,
          arith::MulIOp::create(b, place,
                                getValueOrCreateConstantIndexOp(b, loc, tile)),
          loop);
      if (!op.getPaddingValue())
        continue;
      Value fits = arith::CmpIOp::create(
          b, arith::CmpIPredicate::ult, place,
          getValueOrCreateConstantIndexOp(b, loc, sizes[dim]));
      isInside = arith::AndIOp::create(b, isInside, fits);
      place = arith::SelectOp::create(b, fits, place,
                                      arith::ConstantIndexOp::create(b, 0));
    }
    Value element = tensor::ExtractOp::create(b, op.getSource(), position);
    if (!op.getPaddingValue())
      return element;
    return arith::SelectOp::create(b, isInside, element, op.getPaddingValue());
  });
}

static LogicalResult lowerUnPack(linalg::UnPackOp op,
                                 PatternRewriter &rewriter) {
  if (op.getInnerTiles().empty() &&
      succeeded(linalg::lowerUnPack(rewriter, op)))
    return success();
  checkTiles(op, op.getDest(), op.getSource(), rewriter);
  Location loc = op.getLoc();
  auto shape = tensor::getMixedSizes(rewriter, loc, op.getDest());
  return generate(rewriter, op, shape, [&](ArrayRef<Value> loops) -> Value {
    ImplicitLocOpBuilder b(loc, rewriter);
    SmallVector<Value> outer(loops), inner, position;
    for (auto [dim, tile] :
         llvm::zip(op.getInnerDimsPos(), op.getMixedTiles())) {
      Value size = getValueOrCreateConstantIndexOp(b, loc, tile);
      inner.push_back(arith::RemUIOp::create(b, loops[dim], size));
      outer[dim] = arith::DivUIOp::create(b, loops[dim], size);
    }
    for (int64_t dim : getOuterDims(op, std::ssize(loops)))
      position.push_back(outer[dim]);
    position.append(inner);
    return tensor::ExtractOp::create(b, op.getSource(), position);
  });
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
  patterns.add(lowerPack);
  patterns.add(lowerUnPack);
}
