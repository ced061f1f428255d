// The passes that turn scheduled stages into buffers, kernels and launches.

#ifndef BATON_CODEGEN_PASSES_H
#define BATON_CODEGEN_PASSES_H

#include "baton/Kernels/Passes.h"
#include "baton/Memory/Passes.h"
#include "baton/Targets/Passes.h"

namespace mlir::baton {

/// Adds every pass from scheduled stages on tensors to kernels. An empty
/// `targetCpu` is this machine's.
void buildCodegenPipeline(OpPassManager &pm, Device device,
                          StringRef targetCpu);

/// The part of that which ends with planned buffers and their workload.
void buildBufferPipeline(OpPassManager &pm, Device device, StringRef targetCpu);

/// The same two, which round the weights of products to 8 or 4 bits unless
/// `weightBits` is 0.
void buildCodegenPipeline(OpPassManager &pm, Device device, StringRef targetCpu,
                          unsigned weightBits);
void buildBufferPipeline(OpPassManager &pm, Device device, StringRef targetCpu,
                         unsigned weightBits);

/// Adds the interface models that these passes need on Baton's ops.
inline void registerCodegenExternalModels(DialectRegistry &registry) {
  registerBufferizationModels(registry);
}

inline void registerBatonCodegenPasses() {
  registerBatonKernelsPasses();
  registerBatonMemoryPasses();
  registerBatonTargetsPasses();
}

} // namespace mlir::baton

#endif // BATON_CODEGEN_PASSES_H
