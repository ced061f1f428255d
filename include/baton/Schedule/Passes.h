// The passes that order and overlap transfers, and prove that they are safe.

#ifndef BATON_SCHEDULE_PASSES_H
#define BATON_SCHEDULE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Schedule/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_SCHEDULE_PASSES_H
