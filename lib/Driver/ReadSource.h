// Parses a program, however its file was saved.

#ifndef BATON_LIB_DRIVER_READSOURCE_H
#define BATON_LIB_DRIVER_READSOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::baton {

/// The location of a file as a whole.
Location getFileLoc(StringRef path, MLIRContext *context);

/// Adds the file to `sources` and parses it. Emits an error and returns null if
/// that fails.
OwningOpRef<ModuleOp> readSource(StringRef path, llvm::SourceMgr &sources,
                                 MLIRContext *context);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_READSOURCE_H
