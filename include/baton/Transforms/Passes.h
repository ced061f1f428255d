// The passes that turn a model into scheduled stages.

#ifndef BATON_TRANSFORMS_PASSES_H
#define BATON_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Transforms/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_TRANSFORMS_PASSES_H
