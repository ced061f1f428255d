// The passes that bring an exported program into one normal form.

#ifndef BATON_IMPORT_PASSES_H
#define BATON_IMPORT_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::baton {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "baton/Import/Passes.h.inc"

} // namespace mlir::baton

#endif // BATON_IMPORT_PASSES_H
