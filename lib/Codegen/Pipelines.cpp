// The order in which the code generation passes run.

#include "baton/Codegen/Passes.h"
#include "baton/Transforms/Utils.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "baton/Codegen/Passes.h.inc"

namespace {
struct BufferizePass : impl::BufferizePassBase<BufferizePass> {
  static OpPassManager buildPlanning() {
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createAssignBuffersPass());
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

void buildBufferPipeline(OpPassManager &pm, Device device,
                         StringRef targetCpu) {
  if (device == Device::Host)
    pm.addPass(createChannelsLastPass());
  pm.addPass(createSelectGemmsPass({device, targetCpu.str()}));
  addCleanup(pm);
  pm.addPass(createFusePass());
  addCleanup(pm);
  pm.addPass(createHoistWeightsPass());
  pm.addPass(createFitMemoryPass({device}));
  pm.addPass(createBufferizePass());
  pm.addPass(createDescribeWorkloadPass({device}));
}

void buildCodegenPipeline(OpPassManager &pm, Device device,
                          StringRef targetCpu) {
  buildBufferPipeline(pm, device, targetCpu);
  pm.addPass(createInsertChecksPass());
  addCleanup(pm);
  if (device == Device::Cuda)
    pm.addPass(createSeparateMemoryPass());
  pm.addPass(createOutlineKernelsPass({device, targetCpu.str()}));
  // The C library has no 16-bit math, and few CPUs have bf16 arithmetic.
  pm.addPass(math::createMathExtendToSupportedTypes());
  pm.addPass(arith::createArithEmulateUnsupportedFloats({{"bf16"}, "f32"}));
  pm.addPass(createExpandMathPass());
  addCleanup(pm);
}

} // namespace mlir::baton
