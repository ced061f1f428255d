// A pass that reads a global.

#include "Passes.h"
#include "mlir/IR/Builders.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

static int chosenLevel = 0;

namespace {
struct Level : PassWrapper<Level, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Level)

  StringRef getArgument() const override { return "level"; }
  void runOnOperation() override {
    getOperation()->setAttr(
        "test.level", Builder(&getContext()).getI32IntegerAttr(chosenLevel));
  }
};
} // namespace

void registerLevelPass(int level) {
  chosenLevel = level;
  PassRegistration<Level>();
}
