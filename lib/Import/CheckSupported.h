// Refuses the ops and types that Baton cannot compile.

#ifndef BATON_LIB_IMPORT_CHECKSUPPORTED_H
#define BATON_LIB_IMPORT_CHECKSUPPORTED_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

enum class ImportPhase : uint8_t { AsWritten, Normalized };

/// Emits an error at the first op that is not supported in `phase`.
LogicalResult checkSupported(ModuleOp module, ImportPhase phase);

/// That check admits foreign ops, which only another compiler can compile.
LogicalResult refuseForeignOps(ModuleOp module);

} // namespace mlir::baton

#endif // BATON_LIB_IMPORT_CHECKSUPPORTED_H
