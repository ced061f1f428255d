// The fingerprinted passes' common base, and the printer pass.

#include "baton/PassCache/FingerprintedPass.h"

using namespace mlir;
using namespace mlir::baton;

Fingerprinted::~Fingerprinted() = default;

namespace {
struct PrinterPass
    : FingerprintedPass<PassWrapper<PrinterPass, OperationPass<>>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrinterPass)

  explicit PrinterPass(StringRef name) { stage = name.str(); }
  PrinterPass(const PrinterPass &other) : FingerprintedPass(other) {}

  StringRef getArgument() const override { return "baton-print"; }
  StringRef getDescription() const override {
    return "Prints the IR to standard error, under the name of a stage";
  }

  void describe(PassInputs &inputs) const override { inputs.alwaysRuns = true; }

  void transform() override {
    // One write, so that functions on different threads do not interleave.
    std::string text;
    llvm::raw_string_ostream os(text);
    os << "// ----- stage '" << stage << "'";
    if (RuntimeShape shape = getShape())
      os << ", shape " << *shape;
    os << " -----\n";
    getOperation()->print(os, OpPrintingFlags().useLocalScope());
    os << "\n";
    llvm::errs() << text;
    markAllAnalysesPreserved();
  }

  Option<std::string> stage{*this, "stage",
                            llvm::cl::desc("The name in the heading")};
};
} // namespace

std::unique_ptr<Pass> baton::createPrinterPass(StringRef stage) {
  return std::make_unique<PrinterPass>(stage);
}
