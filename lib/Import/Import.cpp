// The import: the sequence of passes that every program goes through first.

#include "baton/Import/Import.h"
#include "baton/Dialect/Utils.h"
#include "baton/Import/Passes.h"
#include "mlir/Conversion/TosaToArith/TosaToArith.h"
#include "mlir/Conversion/TosaToLinalg/TosaToLinalg.h"
#include "mlir/Conversion/TosaToSCF/TosaToSCF.h"
#include "mlir/Conversion/TosaToTensor/TosaToTensor.h"
#include "mlir/Dialect/Tosa/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_IMPORTPASS
#include "baton/Import/Passes.h.inc"

void addWeightExtraction(OpPassManager &pm, StringRef entry, unsigned width,
                         bool admitsForeign) {
  pm.addPass(createSelectEntryPass({entry.str(), width, admitsForeign}));
  pm.addPass(createExtractWeightsPass());
}

void addNormalization(OpPassManager &pm) {
  OpPassManager &functions = pm.nest<func::FuncOp>();
  functions.addPass(tosa::createTosaOptionalDecompositionsPass());
  functions.addPass(createTosaToSCFPass());
  functions.addPass(tosa::createTosaToLinalgNamed());
  functions.addPass(tosa::createTosaToLinalg());
  functions.addPass(createTosaToArithPass({/*includeApplyRescale=*/true}));
  functions.addPass(createTosaToTensorPass());
  pm.addPass(createNormalizePass());
  addCleanup(pm);
  pm.addPass(createResolveSizesPass());
}

namespace {
struct ImportPass : impl::ImportPassBase<ImportPass> {
  using Base::Base;

  OpPassManager buildPipeline() const {
    OpPassManager pm(ModuleOp::getOperationName());
    addWeightExtraction(pm, entry, width, foreignOps);
    addNormalization(pm);
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    buildPipeline().getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (getOperation()->hasAttr(attr::kInputs))
      return;
    OpPassManager pm = buildPipeline();
    if (failed(runPipeline(pm, getOperation())))
      signalPassFailure();
  }
};
} // namespace
} // namespace mlir::baton
