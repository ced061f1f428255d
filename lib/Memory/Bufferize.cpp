// Turns tensors into buffers, and plans where they live.

#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Import.h"
#include "baton/Memory/Passes.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "baton/Memory/Passes.h.inc"

/// Upstream refuses an op that has buffers and two regions, even if those hold
/// only numbers. So a cast stands in for each product meanwhile.
static LogicalResult deallocate(func::FuncOp function) {
  SmallVector<std::pair<GemmOp, Operation *>> standIns;
  function.walk([&](GemmOp gemm) {
    OpBuilder builder(gemm);
    Operation *cast = UnrealizedConversionCastOp::create(
        builder, gemm.getLoc(), builder.getIndexType(), gemm->getOperands());
    gemm->setOperands(
        SmallVector<Value>(gemm->getNumOperands(), cast->getResult(0)));
    standIns.emplace_back(gemm, cast);
  });
  SymbolTableCollection symbols;
  LogicalResult result =
      bufferization::deallocateBuffersOwnershipBased(function, {}, symbols);
  for (auto [gemm, cast] : standIns) {
    gemm->setOperands(cast->getOperands());
    cast->erase();
  }
  return result;
}

namespace {
struct BufferizePass : impl::BufferizePassBase<BufferizePass> {
  static OpPassManager buildPlanning() {
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createAssignBuffersPass());
    pm.addPass(createSplitProductsPass());
    pm.addPass(createForallToForLoopPass());
    addCleanup(pm);
    pm.addPass(createPlanBuffersPass());
    return pm;
  }

  static OpPassManager buildDeallocation() {
    OpPassManager pm(ModuleOp::getOperationName());
    addCleanup(pm);
    pm.addPass(bufferization::createBufferDeallocationSimplificationPass());
    pm.addPass(bufferization::createLowerDeallocationsPass());
    addCleanup(pm);
    pm.addPass(createConvertBufferizationToMemRefPass());
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
    buildPlanning().getDependentDialects(registry);
    buildDeallocation().getDependentDialects(registry);
    bufferization::createOwnershipBasedBufferDeallocationPass()
        ->getDependentDialects(registry);
  }

  LogicalResult run(OpPassManager pm) {
    return runPipeline(pm, getOperation());
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto contains = [&]<typename Op>() {
      return module.walk([](Op) { return WalkResult::interrupt(); })
          .wasInterrupted();
    };
    if (llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return function->hasAttr(attr::kResults);
        }))
      return;
    if ((!isStaged(module) && failed(run(buildStagingPipeline()))) ||
        failed(inlineCalls(module)) || failed(run(buildPlanning())))
      return signalPassFailure();
    if (!contains.operator()<memref::AllocOp>())
      return;
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() && failed(deallocate(function)))
        return signalPassFailure();
    // Deallocation brings a helper function of its own.
    if (failed(run(buildDeallocation())) || failed(inlineCalls(module)))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::baton
