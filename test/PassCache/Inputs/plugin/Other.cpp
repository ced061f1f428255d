// A pass that knows nothing of Baton, and the plugin's entry for passes.

#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

namespace {
struct Other : mlir::PassWrapper<Other, mlir::OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Other)

  llvm::StringRef getArgument() const override { return "other"; }
  void runOnOperation() override {
    getOperation()->setAttr("test.other",
                            mlir::Builder(&getContext()).getI32IntegerAttr(7));
  }
};
} // namespace

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Stamp", "1",
          [] { mlir::PassRegistration<Other>(); }};
}
