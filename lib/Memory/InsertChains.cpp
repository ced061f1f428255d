// Bufferizes long chains of inserted slices, as a wide concat makes.

#include "InsertChains.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::bufferization;
using tensor::ExtractSliceOp;
using tensor::InsertSliceOp;

/// Shorter ones are left to upstream, which may update a tensor in place.
constexpr size_t kLeastLength = 12;

/// The next link, if nothing else needs more of the result than slices that
/// are taken before it.
static InsertSliceOp findNext(InsertSliceOp op) {
  InsertSliceOp next;
  for (OpOperand &use : op->getUses()) {
    Operation *user = use.getOwner();
    auto insert = dyn_cast<InsertSliceOp>(user);
    if (user->getBlock() != op->getBlock())
      return {};
    if (insert && !next && &use == &insert.getDestMutable())
      next = insert;
    else if (!isa<ExtractSliceOp>(user))
      return {};
  }
  return next && llvm::none_of(op->getUsers(),
                               [&](Operation *user) {
                                 return next->isBeforeInBlock(user);
                               })
             ? next
             : InsertSliceOp();
}

static Value viewSlice(OpBuilder &builder, Value buffer, auto slice,
                       RankedTensorType part) {
  SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(),
                            sizes = slice.getMixedSizes(),
                            strides = slice.getMixedStrides();
  return memref::SubViewOp::create(
      builder, slice.getLoc(),
      memref::SubViewOp::inferRankReducedResultType(
          part.getShape(), cast<MemRefType>(buffer.getType()), offsets, sizes,
          strides),
      buffer, offsets, sizes, strides);
}

static Value allocateLike(OpBuilder &builder, Value tensor, ValueRange sizes) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return memref::AllocOp::create(
      builder, tensor.getLoc(),
      MemRefType::get(type.getShape(), type.getElementType()), sizes);
}

static void replaceByBuffer(RewriterBase &rewriter, Operation *op,
                            Value buffer) {
  rewriter.replaceOpWithNewOp<ToTensorOp>(op, op->getResultTypes()[0], buffer,
                                          /*restrict=*/true, /*writable=*/true);
}

static void bufferizeChain(MutableArrayRef<InsertSliceOp> chain) {
  IRRewriter rewriter(chain.front());
  auto write = [&](Location loc, Value tensor, Value buffer) {
    MaterializeInDestinationOp::create(rewriter, loc, Type(), tensor, buffer,
                                       /*restrict=*/false, /*writable=*/true);
  };
  Value start = chain.front().getDest();
  Value buffer = allocateLike(
      rewriter, start,
      tensor::createDynamicDimValues(rewriter, start.getLoc(), start));
  if (!start.getDefiningOp<tensor::EmptyOp>())
    write(start.getLoc(), start, buffer);
  for (InsertSliceOp link : chain) {
    rewriter.setInsertionPoint(link);
    write(link.getLoc(), link.getSource(),
          viewSlice(rewriter, buffer, link, link.getSourceType()));
    if (link == chain.back())
      break;
    for (Operation *user : llvm::to_vector(link->getUsers()))
      if (auto slice = dyn_cast<ExtractSliceOp>(user)) {
        rewriter.setInsertionPoint(slice);
        Value view = viewSlice(rewriter, buffer, slice, slice.getType());
        Value copy = allocateLike(rewriter, slice, slice.getSizes());
        memref::CopyOp::create(rewriter, slice.getLoc(), view, copy);
        replaceByBuffer(rewriter, slice, copy);
      }
  }
  replaceByBuffer(rewriter, chain.back(), buffer);
  for (InsertSliceOp link : llvm::reverse(chain.drop_back()))
    link.erase();
}

void baton::bufferizeInsertChains(func::FuncOp function) {
  SmallVector<SmallVector<InsertSliceOp>> chains;
  DenseSet<Operation *> linked;
  function.walk([&](InsertSliceOp op) {
    SmallVector<InsertSliceOp> chain;
    for (; op && linked.insert(op).second; op = findNext(op))
      chain.push_back(op);
    if (chain.size() >= kLeastLength)
      chains.push_back(std::move(chain));
  });
  for (SmallVector<InsertSliceOp> &chain : chains)
    bufferizeChain(chain);
}
