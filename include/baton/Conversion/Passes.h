// The lowering of stages and kernels to the runtime's C ABI.

#ifndef BATON_CONVERSION_PASSES_H
#define BATON_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Conversion/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_CONVERSION_PASSES_H
