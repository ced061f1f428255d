// Turns tensors into buffers, and plans where they live.

#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Import.h"
#include "baton/Memory/Passes.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "baton/Memory/Passes.h.inc"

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
    bufferization::buildBufferDeallocationPipeline(pm);
    pm.addPass(createConvertBufferizationToMemRefPass());
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
    buildPlanning().getDependentDialects(registry);
    buildDeallocation().getDependentDialects(registry);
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
    // Deallocation brings a helper function of its own.
    if (contains.operator()<memref::AllocOp>() &&
        (failed(run(buildDeallocation())) || failed(inlineCalls(module))))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::baton
