// Gives a GPU's libraries all that they can do in one call.

#include "Libraries/Libraries.h"
#include "baton/Dialect/Program.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_FITLIBRARIESPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

template <typename Op>
static SmallVector<Op> findAll(ModuleOp module) {
  SmallVector<Op> ops;
  module.walk([&](Op op) {
    if (op.getResult())
      ops.push_back(op);
  });
  return ops;
}

namespace {
struct FitLibrariesPass : baton::impl::FitLibrariesPassBase<FitLibrariesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    llvm::for_each(findAll<TiledAttentionOp>(module), restateAttention);
    llvm::for_each(findAll<GemmOp>(module), takeFinish);
    // The replaced products die once nothing asks them for a size.
    RewritePatternSet patterns(&getContext());
    memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
    tensor::DimOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(module, std::move(patterns));
    // Under a budget, weights have been cut to the size that can be fetched.
    if (module->hasAttr(attr::kMemoryBudget))
      return;
    SetVector<Block *> blocks;
    for (GemmOp gemm : findAll<GemmOp>(module))
      blocks.insert(gemm->getBlock());
    for (Block *block : blocks)
      joinSiblings(*block);
  }
};
} // namespace
