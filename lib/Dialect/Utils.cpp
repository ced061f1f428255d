// Steps that several passes share.

#include "baton/Dialect/Utils.h"
#include "mlir/Transforms/Passes.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::baton;

SetVector<Value> baton::getOperandsAndCaptures(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

static bool isDefinedBefore(Value value, Operation *point) {
  Operation *ancestor = value.getParentBlock()->findAncestorOpInBlock(*point);
  Operation *producer = value.getDefiningOp();
  return ancestor && (!producer || producer->isBeforeInBlock(ancestor));
}

/// Adds the ops that have to move, each after its operands.
static bool collectOpsToMove(Value value, Operation *point,
                             SetVector<Operation *> &ops) {
  Operation *op = value.getDefiningOp();
  if (isDefinedBefore(value, point) || ops.contains(op))
    return true;
  // Within one block, the op would have run in any case.
  if (!op || !value.getType().isIntOrIndexOrFloat() || op->getNumRegions() ||
      !(op->getBlock() == point->getBlock() ? isMemoryEffectFree(op)
                                            : isPure(op)))
    return false;
  for (Value operand : op->getOperands())
    if (!collectOpsToMove(operand, point, ops))
      return false;
  ops.insert(op);
  return true;
}

bool baton::canComputeBefore(Value value, Operation *point) {
  SetVector<Operation *> ops;
  return collectOpsToMove(value, point, ops);
}

void baton::computeBefore(Value value, Operation *point) {
  SetVector<Operation *> ops;
  collectOpsToMove(value, point, ops);
  for (Operation *op : ops)
    op->moveBefore(point);
}

void baton::eraseUnusedArguments(func::FuncOp function) {
  BitVector unused;
  for (Value argument : function.getArguments())
    unused.push_back(argument.use_empty());
  (void)function.eraseArguments(unused);
}

void baton::addCleanup(OpPassManager &pm) {
  // That pattern takes it that a loop keeps the sizes that it starts with.
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      {"(anonymous namespace)::ForOpTensorCastFolder"}));
  pm.addPass(createCSEPass());
}
