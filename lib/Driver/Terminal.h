// What a compile shows on standard error: diagnostics, and its progress.

#ifndef BATON_LIB_DRIVER_TERMINAL_H
#define BATON_LIB_DRIVER_TERMINAL_H

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/SourceMgr.h"

namespace mlir::baton {

/// Rewrites a terminal's last line; an empty `step` clears it.
void showProgress(StringRef step);
/// Shows each of `pm`'s passes as it starts.
void showProgress(PassManager &pm);

/// A handler for a SourceMgr.
void printDiagnostic(const llvm::SMDiagnostic &diagnostic, void *);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_TERMINAL_H
