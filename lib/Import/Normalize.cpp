// Rewrites the many ways to spell a tensor op into a few.

#include "CheckSupported.h"
#include "IndexedOps.h"
#include "baton/Dialect/Program.h"
#include "baton/Import/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_NORMALIZEPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// TOSA's lowering has put signedness into the ops; the signature keeps it for
/// the files.
static void dropSignedness(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) -> Type {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  replacer.addReplacement([&](DenseIntElementsAttr value) -> Attribute {
    return value.bitcast(replacer.replace(value.getElementType()));
  });
  replacer.addReplacement([&](DenseResourceElementsAttr value) -> Attribute {
    return DenseResourceElementsAttr::get(
        cast<ShapedType>(replacer.replace(value.getType())),
        value.getRawHandle());
  });
  module.getBody()->walk([&](Operation *op) {
    // Other ops' integer attributes are options, whose types are fixed.
    bool holdsData = isa<SymbolOpInterface, arith::ConstantOp>(op);
    replacer.replaceElementsIn(op, holdsData, /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
  });
}

static LogicalResult lowerAffineControlFlow(ModuleOp module) {
  ConversionTarget target(*module.getContext());
  target.addLegalDialect<arith::ArithDialect, scf::SCFDialect>();
  target.addLegalOp<affine::AffineApplyOp, affine::AffineMinOp,
                    affine::AffineMaxOp>();
  target.addIllegalOp<affine::AffineForOp, affine::AffineIfOp,
                      affine::AffineParallelOp>();
  RewritePatternSet patterns(module.getContext());
  populateAffineToStdConversionPatterns(patterns);
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult lowerSoftmax(linalg::SoftmaxOp op,
                                  PatternRewriter &rewriter) {
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

static LogicalResult lowerPack(linalg::PackOp op, PatternRewriter &rewriter) {
  return linalg::lowerPack(rewriter, op);
}

static LogicalResult lowerUnPack(linalg::UnPackOp op,
                                 PatternRewriter &rewriter) {
  return linalg::lowerUnPack(rewriter, op);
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

/// Iterations write parts that no other reads, so they may run in order.
static LogicalResult lowerForall(scf::ForallOp op, PatternRewriter &rewriter) {
  scf::LoopNest loops = scf::buildLoopNest(
      rewriter, op.getLoc(), op.getLowerBound(rewriter),
      op.getUpperBound(rewriter), op.getStep(rewriter), op.getOutputs(),
      [&](OpBuilder &body, Location, ValueRange counters, ValueRange outputs) {
        IRMapping mapping;
        mapping.map(op.getInductionVars(), counters);
        mapping.map(op.getRegionOutArgs(), outputs);
        for (Operation &step : op.getBody()->without_terminator())
          body.clone(step, mapping);
        for (Operation &step : op.getTerminator().getYieldingOps()) {
          Value whole = cast<tensor::ParallelInsertSliceOp>(step).getDest();
          auto operands = llvm::map_to_vector(step.getOperands(), [&](Value v) {
            return mapping.lookupOrDefault(v);
          });
          mapping.map(whole, tensor::InsertSliceOp::create(
                                 body, step.getLoc(), whole.getType(), operands,
                                 step.getAttrs()));
        }
        scf::ValueVector results;
        for (Value whole : op.getRegionOutArgs())
          results.push_back(mapping.lookup(whole));
        return results;
      });
  rewriter.replaceOp(op, loops.results);
  return success();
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
  if (failed(lowerAffineControlFlow(module)))
    return failure();
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  patterns.add(lowerSoftmax);
  patterns.add(lowerPack);
  patterns.add(lowerUnPack);
  patterns.add(lowerBitcast);
  patterns.add(lowerSplat);
  patterns.add(lowerGenerate);
  patterns.add(lowerComputedPad);
  patterns.add(lowerForall);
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
