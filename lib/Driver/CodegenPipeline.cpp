// The order in which the passes from scheduled stages to kernels run.

#include "baton/Codegen/Passes.h"
#include "baton/Dialect/Utils.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"

namespace mlir::baton {

void buildBufferPipeline(OpPassManager &pm, Device device, StringRef targetCpu,
                         unsigned weightBits) {
  bool onHost = device == Device::Host;
  pm.addPass(createCallSegmentsPass());
  pm.addPass(onHost ? createChannelsLastPass()
                    : createSelectConvolutionsPass());
  pm.addPass(createSelectAttentionPass());
  if (weightBits != 0)
    pm.addPass(createQuantizePass({weightBits}));
  pm.addPass(createDecomposePass({/*keepRouted=*/true}));
  pm.addPass(createSelectGemmsPass({device, targetCpu.str()}));
  pm.addPass(createWidenSumsPass({device}));
  addCleanup(pm);
  pm.addPass(createFusePass({device}));
  addCleanup(pm);
  if (!onHost) {
    pm.addPass(createFitLibrariesPass());
    addCleanup(pm);
    pm.addPass(createFusePass({device}));
    addCleanup(pm);
  }
  pm.addPass(createGroupKernelsPass());
  addCleanup(pm);
  pm.addPass(createHoistWeightsPass());
  pm.addPass(createFitMemoryPass({device}));
  pm.addPass(createBufferizePass());
  pm.addPass(createDescribeWorkloadPass({device}));
}

void buildCodegenPipeline(OpPassManager &pm, Device device, StringRef targetCpu,
                          unsigned weightBits) {
  buildBufferPipeline(pm, device, targetCpu, weightBits);
  pm.addPass(createInsertChecksPass());
  addCleanup(pm);
  if (device == Device::Cuda)
    pm.addPass(createSeparateMemoryPass());
  pm.addPass(createOutlineKernelsPass({device, targetCpu.str()}));
  // The C library has no 16-bit math, and few CPUs have bf16 arithmetic.
  pm.addPass(math::createMathExtendToSupportedTypes());
  pm.addPass(arith::createArithEmulateUnsupportedFloats(
      {{"bf16", "f8E4M3FN", "f8E5M2"}, "f32"}));
  pm.addPass(createExpandMathPass());
  addCleanup(pm);
}

void buildBufferPipeline(OpPassManager &pm, Device device,
                         StringRef targetCpu) {
  buildBufferPipeline(pm, device, targetCpu, 0);
}

void buildCodegenPipeline(OpPassManager &pm, Device device,
                          StringRef targetCpu) {
  buildCodegenPipeline(pm, device, targetCpu, 0);
}

} // namespace mlir::baton
