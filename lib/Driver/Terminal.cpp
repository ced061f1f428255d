// What a compile shows on standard error: diagnostics, and its progress.

#include "Terminal.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"

using namespace mlir;

void baton::showProgress(StringRef step) {
  // Not through LLVM's stream, where the cache would take it for a pass's.
  if (llvm::errs().is_displayed())
    std::fprintf(stderr, "\r\033[K%s%s",
                 step.empty() ? "" : "compiling: ", step.str().c_str());
}

void baton::showProgress(PassManager &pm) {
  struct Progress : PassInstrumentation {
    void runBeforePass(Pass *pass, Operation *op) override {
      if (isa<ModuleOp>(op) && !pass->getArgument().empty())
        showProgress(pass->getArgument());
    }
  };
  pm.addInstrumentation(std::make_unique<Progress>());
}

void baton::printDiagnostic(const llvm::SMDiagnostic &diagnostic, void *) {
  showProgress("");
  // A line with a weight on it can be megabytes long.
  if (diagnostic.getLineContents().size() <= 240)
    return diagnostic.print(nullptr, llvm::errs());
  llvm::SMDiagnostic((diagnostic.getFilename() + ":" +
                      Twine(diagnostic.getLineNo()) + ":" +
                      Twine(diagnostic.getColumnNo() + 1))
                         .str(),
                     diagnostic.getKind(), diagnostic.getMessage())
      .print(nullptr, llvm::errs());
}
