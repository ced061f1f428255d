// Decides which of upstream's elementwise fusions pay, and applies them.

#include "Concatenations.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_FUSEPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// Past these, a fused loop runs out of registers or takes long to compile.
constexpr unsigned kMaxOperands = 24;
constexpr size_t kMaxBodyOps = 256;

static bool hasOneUser(Operation *op) {
  return !op->use_empty() && llvm::all_equal(op->getUsers());
}

static bool isRowKernel(Operation *op) {
  return containsAny(op, llvm::IsaPred<AcrossOp>);
}

/// Reading the input again costs no more than reading the result.
static bool isFreeToRepeat(linalg::GenericOp op) {
  return op.getNumDpsInputs() <= 1 &&
         llvm::all_of(op.getBody()->without_terminator(), [](Operation &step) {
           return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp,
                      arith::IndexCastOp, linalg::IndexOp>(step);
         });
}

/// A GPU has arithmetic to spare, and reads any rows as fast as any others.
static bool isCheapOnGpu(linalg::GenericOp op) {
  constexpr size_t kMostSteps = 6;
  if (op.getNumDpsInputs() > 1 || op.getNumResults() != 1 ||
      op.getBody()->getOperations().size() > kMostSteps ||
      dependsOnlyOnWeights(op.getResult(0)))
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (maps[0].getNumResults() > 0 && maps.back().getNumResults() > 0 &&
      maps[0].isPermutation() &&
      maps[0].getResults().back() != maps.back().getResults().back())
    return false;
  // A rounding alone is a product's to take.
  bool keepsType = op.getBody()->getArgumentTypes().front() ==
                   getElementTypeOrSelf(op.getResult(0));
  return llvm::all_of(op.getBody()->without_terminator(), [&](Operation &step) {
    return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp, arith::SIToFPOp,
               arith::IndexCastOp, arith::NegFOp, arith::CmpIOp, arith::AddIOp,
               linalg::IndexOp>(step) ||
           (keepsType && isa<arith::TruncFOp>(step));
  });
}

/// Fusing across a yield would move work into a later turn.
static bool isInOneTurn(Operation *producer, Operation *consumer) {
  for (Operation *op = producer; op != consumer; op = op->getNextNode())
    if (isTurn(op))
      return false;
  return true;
}

static bool shouldFuse(OpOperand *use, bool onGpu) {
  auto producer = use->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(use->getOwner());
  if (!producer || !consumer || !isMemoryEffectFree(producer))
    return false;
  // A row kernel's loops may be neither merged nor split.
  if (isRowKernel(producer) || isRowKernel(consumer))
    return false;
  if (onGpu && isCheapOnGpu(producer))
    return true;
  bool transposes = producer.getNumDpsInputs() == 1 &&
                    producer.getIndexingMapsArray()[0].isPermutation() &&
                    !llvm::all_equal(producer.getIndexingMapsArray());
  if (isFreeToRepeat(producer) && !transposes)
    return true;
  return hasOneUser(producer) && producer->getBlock() == consumer->getBlock() &&
         isInOneTurn(producer, consumer) && !readsRepeatedly(consumer, *use) &&
         producer->getNumOperands() + consumer->getNumOperands() <=
             kMaxOperands &&
         producer.getBody()->getOperations().size() +
                 consumer.getBody()->getOperations().size() <=
             kMaxBodyOps &&
         (!dependsOnlyOnWeights(use->get()) ||
          dependsOnlyOnWeights(consumer.getResult(0)));
}

static bool isFusableProducer(Value value) {
  auto op = value.getDefiningOp<linalg::GenericOp>();
  return op && op.getNumReductionLoops() == 0 && hasOneUser(op) &&
         isMemoryEffectFree(op) && !isRowKernel(op);
}

/// Moves a reshape only out from between two ops that could then fuse.
static bool shouldMoveReshape(OpOperand *use) {
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(use->getOwner()))
    return isFusableProducer(use->get()) &&
           llvm::all_of(expand->getUsers(), llvm::IsaPred<linalg::GenericOp>);
  auto collapse = use->get().getDefiningOp<tensor::CollapseShapeOp>();
  return collapse && hasOneUser(collapse) &&
         isa<linalg::GenericOp>(use->getOwner()) &&
         !isRowKernel(use->getOwner()) && isFusableProducer(collapse.getSrc());
}

namespace {
struct FusePass : baton::impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    bool onGpu = device == Device::Cuda;
    MLIRContext *context = &getContext();
    auto apply = [&](function_ref<void(RewritePatternSet &)> populate) {
      RewritePatternSet patterns(context);
      populate(patterns);
      linalg::populateEraseUnusedOperandsAndResultsPatterns(patterns);
      memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
      tensor::populateFoldTensorEmptyPatterns(patterns);
      tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, context);
      tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns, context);
      // Stopping early would only leave some ops unfused.
      (void)applyPatternsGreedily(
          getOperation(), std::move(patterns),
          GreedyRewriteConfig().setUseTopDownTraversal());
    };
    apply([&](RewritePatternSet &patterns) {
      if (onGpu)
        populateConcatenationPatterns(patterns);
      linalg::populateElementwiseOpsFusionPatterns(
          patterns, [&](OpOperand *use) { return shouldFuse(use, onGpu); });
      linalg::populateFoldReshapeOpsByExpansionPatterns(patterns,
                                                        shouldMoveReshape);
    });
    apply([](RewritePatternSet &patterns) {
      linalg::populateDecomposePadPatterns(patterns);
      tensor::populateDecomposeTensorConcatPatterns(patterns);
    });
  }
};
} // namespace
