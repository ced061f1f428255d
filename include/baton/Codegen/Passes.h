// The passes that turn scheduled stages into buffers, kernels and launches.

#ifndef BATON_CODEGEN_PASSES_H
#define BATON_CODEGEN_PASSES_H

#include "baton/Codegen/Device.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

/// Adds every pass from scheduled stages on tensors to kernels. An empty
/// `targetCpu` is this machine's.
void buildCodegenPipeline(OpPassManager &pm, Device device,
                          StringRef targetCpu);

/// The part of that which ends with planned buffers and their workload.
void buildBufferPipeline(OpPassManager &pm, Device device, StringRef targetCpu);

/// Adds the interface models that these passes need on Baton's ops.
void registerCodegenExternalModels(DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Codegen/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_CODEGEN_PASSES_H
