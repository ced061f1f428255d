// A pass that reads an op beside its own, to which that does not refer.

#include "Passes.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace {
struct Tile : PassWrapper<Tile, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Tile)

  StringRef getArgument() const override { return "tile"; }
  void runOnOperation() override {
    Operation &first =
        getOperation()->getParentOp()->getRegion(0).front().front();
    if (&first != getOperation())
      getOperation()->setAttr("test.tile", first.getAttr("test.tile"));
  }
};
} // namespace

void registerTilePass() { PassRegistration<Tile>(); }
