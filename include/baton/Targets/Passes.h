// The passes that generate each kernel's code for a CPU or a GPU.

#ifndef BATON_TARGETS_PASSES_H
#define BATON_TARGETS_PASSES_H

#include "baton/Analysis/Device.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Targets/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_TARGETS_PASSES_H
