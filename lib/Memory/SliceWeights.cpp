// Cuts the work on large weights into pieces that can be fetched one by one.

#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Staging.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SLICEWEIGHTSPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

constexpr uint64_t kMaxUnrolledOps = 100'000;
constexpr int64_t kMaxPieces = 1024;
/// Every register tile's width divides this or wastes little, and so does a
/// group of quantised weights, which is then the same with any budget.
constexpr int64_t kRowMultiple = 96;
constexpr int64_t kGroupMultiple = 32;

static void unrollLayerLoops(ModuleOp module) {
  module.walk([](scf::ForOp loop) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    uint64_t ops = 0;
    bool picksLayers = false;
    loop.walk([&](Operation *op) {
      ++ops;
      auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
      picksLayers |= slice && isStoredWeight(slice.getSource()) &&
                     !slice.getOffsets().empty() && slice.isDynamicOffset(0);
    });
    if (picksLayers && trips && trips->ule(kMaxUnrolledOps / ops))
      (void)loopUnrollFull(loop);
  });
}

/// Replaces `op` by one for each `step` iterations of `loop`.
static void tile(RewriterBase &rewriter, linalg::GenericOp op, unsigned loop,
                 int64_t extent, int64_t step) {
  auto tiling = cast<TilingInterface>(*op);
  SmallVector<OpFoldResult> offsets, sizes;
  for (Range range : tiling.getIterationDomain(rewriter)) {
    offsets.push_back(range.offset);
    sizes.push_back(range.size);
  }
  bool sums = linalg::isReductionIterator(op.getIteratorTypesArray()[loop]);
  Value result = op.getOutputs()[0];
  if (!sums)
    result = tensor::EmptyOp::create(
        rewriter, op.getLoc(),
        tensor::getMixedSizes(rewriter, op.getLoc(), result),
        getElementTypeOrSelf(result));
  for (int64_t first = 0; first < extent; first += step) {
    offsets[loop] = rewriter.getIndexAttr(first);
    sizes[loop] = rewriter.getIndexAttr(std::min(step, extent - first));
    if (sums)
      op.getOutputsMutable().assign(result);
    Value piece =
        tiling.getTiledImplementation(rewriter, offsets, sizes)->tiledValues[0];
    SmallVector<OpFoldResult> place, shape;
    (void)tiling.getResultTilePosition(rewriter, 0, offsets, sizes, place,
                                       shape);
    result = rewriter.createOrFold<tensor::InsertSliceOp>(
        op.getLoc(), piece, result, place, shape,
        SmallVector<OpFoldResult>(shape.size(), rewriter.getIndexAttr(1)));
  }
  rewriter.replaceOp(op, result);
}

/// Only a run of rows lies together in the weight's file.
static void sliceWeight(linalg::GenericOp op, int64_t pieceBytes) {
  std::optional<Contraction> contraction;
  if (op.hasPureTensorSemantics() && op.getNumResults() == 1)
    contraction = Contraction::match(op);
  if (!contraction)
    return;
  for (const Contraction::Factor *factor :
       {&contraction->rhs, &contraction->lhs}) {
    auto type = cast<RankedTensorType>(factor->source.getType());
    if (!isStoredWeight(factor->source) || !type.hasStaticShape() ||
        getStaticBytes(type) <= pieceBytes ||
        !factor->map.isProjectedPermutation())
      continue;
    unsigned loop = factor->map.getDimPosition(0);
    // Each partial sum would be rounded to 16 bits.
    if (linalg::isReductionIterator(op.getIteratorTypesArray()[loop]) &&
        getElementTypeOrSelf(op.getResult(0)).getIntOrFloatBitWidth() < 32)
      continue;
    int64_t rows = type.getDimSize(0);
    int64_t step = std::max(pieceBytes / (getStaticBytes(type) / rows),
                            llvm::divideCeilSigned(rows, kMaxPieces));
    for (int64_t multiple : {kRowMultiple, kGroupMultiple})
      step -= step > multiple ? step % multiple : 0;
    unsigned operand = factor->element.getArgNumber();
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps[operand] = factor->map;
    IRRewriter rewriter(op);
    op->setOperand(operand, factor->source);
    op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
    return tile(rewriter, op, loop, rows, step);
  }
}

namespace {
struct SliceWeightsPass : baton::impl::SliceWeightsPassBase<SliceWeightsPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    buildStagingPipeline().getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (budget <= 0)
      return;
    OpPassManager staging = buildStagingPipeline();
    if (!isStaged(module) && failed(runPipeline(staging, module)))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    module->setAttr(attr::kMemoryBudget, rewriter.getI64IntegerAttr(budget));
    unrollLayerLoops(module);
    generalizeNamedOps(module);
    module.walk([&](linalg::GenericOp op) { sliceWeight(op, pieceBytes); });
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if (failed(runPipeline(cleanup, module)))
      signalPassFailure();
  }
};
} // namespace
