// Gives products their prologues and epilogues, and rows their reductions.

#include "Groups.h"
#include "LoopSpace.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {
#define GEN_PASS_DEF_GROUPKERNELSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// Visits the last op first, and erases on the way what has lost its uses.
template <typename Op>
static void visitBackwards(ModuleOp module, void (*visit)(Op)) {
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<GemmOp, linalg::GenericOp>(op) && !isReshape(op))
      return WalkResult::advance();
    ops.push_back(op);
    return WalkResult::skip();
  });
  for (Operation *op : llvm::reverse(ops)) {
    if (auto wanted = dyn_cast<Op>(op); wanted && !op->use_empty())
      visit(wanted);
    if (isOpTriviallyDead(op))
      op->erase();
  }
}

namespace {
struct GroupKernelsPass : baton::impl::GroupKernelsPassBase<GroupKernelsPass> {
  void runOnOperation() override {
    visitBackwards(getOperation(), takeEpilogue);
    visitBackwards(getOperation(), takeRowReductions);
    visitBackwards(getOperation(), takePrologue);
  }
};
} // namespace
