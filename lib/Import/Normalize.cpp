// Rewrites the many ways to spell a tensor op into a few.

#include "CheckSupported.h"
#include "IndexedOps.h"
#include "Loops.h"
#include "Signedness.h"
#include "baton/Dialect/Program.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_NORMALIZEPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static LogicalResult lowerSoftmax(linalg::SoftmaxOp op,
                                  PatternRewriter &rewriter) {
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

static LogicalResult lowerBitcast(tensor::BitcastOp op,
                                  PatternRewriter &rewriter) {
  rewriter.replaceOpWithNewOp<arith::BitcastOp>(op, op.getType(),
                                                op.getSource());
  return success();
}

/// A valid size has not overflowed, so narrow arithmetic on it can be widened.
static Value computeAsIndex(ImplicitLocOpBuilder &b, Value size) {
  Operation *op = size.getDefiningOp();
  if (size.getType().isInteger(32)) {
    if (isa_and_present<arith::IndexCastOp>(op))
      return op->getOperand(0);
    if (isa_and_present<arith::MulIOp>(op))
      return arith::MulIOp::create(b, computeAsIndex(b, op->getOperand(0)),
                                   computeAsIndex(b, op->getOperand(1)));
  }
  return getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), size);
}

/// Gives a reshape its sizes as indices, one by one, which is how the size
/// analysis and the lowering want them.
static void spellOutSizes(tensor::ReshapeOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(op.getType().getRank()))
    sizes.push_back(computeAsIndex(
        b, b.createOrFold<tensor::ExtractOp>(
               op.getShape(),
               ValueRange{arith::ConstantIndexOp::create(b, dim)})));
  if (!sizes.empty())
    op.getShapeMutable().assign(tensor::FromElementsOp::create(b, sizes));
}

static LogicalResult lowerSplat(tensor::SplatOp op, PatternRewriter &rewriter) {
  Value empty = tensor::EmptyOp::create(rewriter, op.getLoc(), op.getType(),
                                        op.getDynamicSizes());
  rewriter.replaceOpWithNewOp<linalg::FillOp>(op, op.getInput(), empty);
  return success();
}

static LogicalResult lowerGenerate(tensor::GenerateOp op,
                                   PatternRewriter &rewriter) {
  return linalg::rewriteInDestinationPassingStyle(rewriter, op);
}

/// A computed padding value may depend on the position, which a linalg op can
/// keep track of when the batch is split.
static LogicalResult lowerComputedPad(tensor::PadOp op,
                                      PatternRewriter &rewriter) {
  if (op.getConstantPaddingValue())
    return failure();
  return linalg::rewriteInDestinationPassingStyle(rewriter, op);
}

/// Upstream drops a destination that the body does not read, even where some of
/// it is never written. So the body reads it, in a way that only LLVM folds.
static void readPartlyWrittenDestinations(linalg::GenericOp op) {
  Operation *yield = op.getBody()->getTerminator();
  ImplicitLocOpBuilder b(op.getLoc(), yield);
  for (auto [init, yielded] :
       llvm::zip(op.getDpsInitsMutable(), yield->getOpOperands())) {
    if (op.payloadUsesValueFromOperand(&init) || op.getNumLoops() == 0 ||
        op.getMatchingIndexingMap(&init).isPermutation() ||
        init.get().getDefiningOp<tensor::EmptyOp>())
      continue;
    Value always = arith::CmpIOp::create(b, arith::CmpIPredicate::sge,
                                         linalg::IndexOp::create(b, 0),
                                         arith::ConstantIndexOp::create(b, 0));
    yielded.set(arith::SelectOp::create(b, always, yielded.get(),
                                        op.getMatchingBlockArgument(&init)));
  }
}

static void dropUnreadDestinations(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() != 0)
    return;
  OpBuilder builder(op);
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (init.get().getDefiningOp<tensor::EmptyOp>() ||
        op.payloadUsesValueFromOperand(&init) ||
        !op.getMatchingIndexingMap(&init).isPermutation())
      continue;
    auto type = cast<RankedTensorType>(init.get().getType());
    init.set(tensor::EmptyOp::create(
        builder, op.getLoc(), type,
        tensor::createDynamicDimValues(builder, op.getLoc(), init.get())));
  }
}

static LogicalResult normalize(ModuleOp module) {
  dropSignedness(module);
  if (failed(lowerLoops(module)))
    return failure();
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  patterns.add(lowerSoftmax);
  patterns.add(lowerBitcast);
  patterns.add(lowerSplat);
  patterns.add(lowerGenerate);
  patterns.add(lowerComputedPad);
  populateIndexedOpPatterns(patterns);
  if (failed(applyPatternsGreedily(module, std::move(patterns))))
    return failure();
  if (failed(checkSupported(module, ImportPhase::Normalized)))
    return failure();
  module.walk(spellOutSizes);
  module.walk(dropUnreadDestinations);
  module.walk(readPartlyWrittenDestinations);
  return success();
}

namespace {
struct NormalizePass : baton::impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    if (failed(normalize(getOperation())))
      signalPassFailure();
  }
};
} // namespace
