// The passes that decide which ops run together, and which at load time.

#ifndef BATON_KERNELS_PASSES_H
#define BATON_KERNELS_PASSES_H

#include "baton/Analysis/Device.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Kernels/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_KERNELS_PASSES_H
