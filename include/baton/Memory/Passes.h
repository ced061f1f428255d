// The passes that give tensors their buffers, within a budget.

#ifndef BATON_MEMORY_PASSES_H
#define BATON_MEMORY_PASSES_H

#include "baton/Analysis/Device.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

/// Adds the interface models that bufferization needs on Baton's ops.
void registerBufferizationModels(DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Memory/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_MEMORY_PASSES_H
