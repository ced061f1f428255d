// Steps that several passes share.

#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/Passes.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::baton;

SetVector<Value> baton::getOperandsAndCaptures(Operation *op) {
  SetVector<Value> values(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), values);
  return values;
}

Operation *baton::getOnlyReader(Value tensor) {
  auto readers = llvm::filter_to_vector(tensor.getUsers(), [](Operation *user) {
    return !isa<tensor::DimOp>(user);
  });
  return !readers.empty() && llvm::all_equal(readers) ? readers[0] : nullptr;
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

Value baton::buildIndex(OpBuilder &builder, Location loc, AffineExpr index,
                        ValueRange counters) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  bool hasSigns = false;
  index.walk([&](AffineExpr part) {
    auto constant = dyn_cast<AffineConstantExpr>(part);
    hasSigns |= constant && constant.getValue() < 0;
  });
  if (!binary || hasSigns || index.getKind() == AffineExprKind::CeilDiv)
    return affine::expandAffineExpr(builder, loc, index, counters, {});
  Value lhs = buildIndex(builder, loc, binary.getLHS(), counters);
  Value rhs = buildIndex(builder, loc, binary.getRHS(), counters);
  if (index.getKind() == AffineExprKind::Add)
    return arith::AddIOp::create(builder, loc, lhs, rhs);
  if (index.getKind() == AffineExprKind::Mul)
    return arith::MulIOp::create(builder, loc, lhs, rhs);
  if (index.getKind() == AffineExprKind::Mod)
    return arith::RemUIOp::create(builder, loc, lhs, rhs);
  return arith::DivUIOp::create(builder, loc, lhs, rhs);
}

SmallVector<Value> baton::buildIndices(OpBuilder &builder, Location loc,
                                       ArrayRef<AffineExpr> indices,
                                       ValueRange counters) {
  return llvm::map_to_vector(indices, [&](AffineExpr index) {
    return buildIndex(builder, loc, index, counters);
  });
}

void baton::eraseUnusedArguments(func::FuncOp function) {
  BitVector unused;
  for (Value argument : function.getArguments())
    unused.push_back(argument.use_empty());
  (void)function.eraseArguments(unused);
}

void baton::addCleanup(OpPassManager &pm) {
  // The first of these patterns takes it that a loop keeps the sizes that it
  // starts with, and the second that a slice has no strides.
  pm.addPass(createCanonicalizerPass(
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Normal),
      {"(anonymous namespace)::ForOpTensorCastFolder",
       "(anonymous namespace)::FoldInsertPadIntoFill"}));
  pm.addPass(createCSEPass());
}

bool baton::startsFromZero(Value init) {
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      init.getDefiningOp()))
    init = init.getDefiningOp()->getOperand(0);
  if (auto fill = init.getDefiningOp<linalg::FillOp>())
    init = fill.value();
  return matchPattern(init, m_AnyZeroFloat()) || matchPattern(init, m_Zero()) ||
         init.getDefiningOp<tensor::EmptyOp>();
}

Value baton::findRankIndex(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), attr::kRankIndex))
      return argument;
  return {};
}
