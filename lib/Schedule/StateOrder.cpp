// Keeps a chain's members in order where they share state, and checks that.

#include "StateOrder.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Transfers.h"

using namespace mlir;
using namespace mlir::baton;

/// The ops that members may reach out of order, if those before them regroup. A
/// store takes effect when its stage returns.
static SmallVector<Operation *> findUnordered(func::FuncOp stage) {
  SmallVector<Operation *> found;
  bool mayHavePassed = false;
  bool storesOnce = false;
  for (Operation &op : stage.front()) {
    if (isa<RegroupOp>(op))
      mayHavePassed = false;
    else if (!isTurn(&op))
      mayHavePassed |= containsAny(&op, isTurn);
    bool isStore = op.hasAttr(attr::kOnce);
    storesOnce |= isStore;
    if (isa<func::ReturnOp>(op) ? storesOnce
                                : !isStore && needsMicrobatchOrder(&op))
      if (std::exchange(mayHavePassed, false))
        found.push_back(&op);
  }
  return found;
}

void baton::orderStateAccesses(func::FuncOp stage) {
  for (Operation *op : findUnordered(stage)) {
    OpBuilder builder(op);
    RegroupOp::create(builder, op->getLoc());
  }
}

LogicalResult baton::verifyState(ModuleOp module) {
  for (auto [global, load, store] : findState(module))
    if (load && load->getParentOfType<func::FuncOp>() !=
                    store->getParentOfType<func::FuncOp>()) {
      InFlightDiagnostic error =
          emitError(store.getLoc())
          << "state lives on one stage, but @" << global.getName()
          << " is stored here and loaded in another; send the value there";
      error.attachNote(load.getLoc()) << "it is loaded here";
      return error;
    }
  PacingAttr pacing = getPacing(module);
  for (auto stage : module.getOps<func::FuncOp>()) {
    if (pacing.getChain() == 1 || stage.empty() || !containsAny(stage, isTurn))
      continue;
    SmallVector<Operation *> unordered = findUnordered(stage);
    if (pacing.getMemberStreams())
      stage.walk([&](Operation *op) {
        if (needsMicrobatchOrder(op))
          unordered.push_back(op);
      });
    if (!unordered.empty())
      return emitError(unordered.front()->getLoc(),
                       "the members of a chain share state here, but may not "
                       "arrive in their order; use --chain 1, or "
                       "--chain-streams shared");
  }
  return success();
}
