// Tells the values that are the same in every run from the others.

#include "baton/Analysis/Weights.h"
#include "baton/Analysis/Failures.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

using namespace mlir;
using namespace mlir::baton;

/// Bounds each query, so that passes can ask while they rewrite.
constexpr size_t kMaxOps = 256;

/// An op may fail at load time as well as later, as long as it would certainly
/// have run.
static bool canRunAtLoad(Operation *op) {
  if (isa<InputSizeOp, MicrobatchOp, ExternalOp>(op) ||
      op->hasAttr(attr::kTransient) ||
      (!isa<func::FuncOp>(op->getParentOp()) && mayFail(op)))
    return false;
  return actsOnlyThroughResults(op) || isa<linalg::LinalgOp>(op);
}

bool baton::isStoredWeight(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument)
    return isa<ml_program::GlobalLoadConstOp>(value.getDefiningOp());
  auto function = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  unsigned number = argument.getArgNumber();
  return function && (function.getArgAttr(number, attr::kParam) ||
                      function.getArgAttr(number, attr::kInline) ||
                      function.getArgAttr(number, attr::kRankIndex));
}

bool baton::dependsOnlyOnWeights(Value value, SetVector<Operation *> *ops) {
  SetVector<Operation *> local;
  SetVector<Operation *> &found = ops ? *ops : local;
  auto add = [&](Value operand) {
    if (Operation *op = operand.getDefiningOp()) {
      found.insert(op);
      return canRunAtLoad(op) && found.size() <= kMaxOps;
    }
    return isStoredWeight(operand);
  };
  if (!add(value))
    return false;
  for (size_t i = 0; i < found.size(); ++i)
    if (!llvm::all_of(getOperandsAndCaptures(found[i]), add))
      return false;
  return true;
}

bool baton::isRearrangement(linalg::LinalgOp op) {
  return op.getNumDpsInputs() == 1 && op.getNumDpsInits() == 1 &&
         op.getNumReductionLoops() == 0 &&
         op.getIndexingMapsArray().back().isPermutation() &&
         op.getBlock()->getOperations().size() == 1 &&
         op.getBlock()->front().getOperand(0) == op.getBlock()->getArgument(0);
}

bool baton::readsRepeatedly(linalg::LinalgOp op, OpOperand &operand) {
  AffineMap map = op.getMatchingIndexingMap(&operand);
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (size != 1 &&
        !map.getResultPosition(getAffineDimExpr(loop, op.getContext())))
      return true;
  return false;
}
