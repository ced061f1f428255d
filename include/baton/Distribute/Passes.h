// The passes that cut a program into stages and micro-batches.

#ifndef BATON_DISTRIBUTE_PASSES_H
#define BATON_DISTRIBUTE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Distribute/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_DISTRIBUTE_PASSES_H
