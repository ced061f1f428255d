// Moves work on weights alone into functions that run once, at load.

#include "baton/Analysis/Cost.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::baton {
#define GEN_PASS_DEF_HOISTWEIGHTSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// A mask or a table made from nothing is kept up to this many elements.
constexpr double kMaxGeneratedElements = 1 << 20;

/// Views cost nothing to repeat, and keeping a broadcast only takes memory.
static bool isWorthKeeping(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  Operation *op = value.getDefiningOp();
  if (!type || !getRuntimeTypeName(type.getElementType()))
    return false;
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return isa<GemmOp, ConvolutionOp, tensor::InsertSliceOp>(op) ||
           op->getNumRegions() > 0;
  if (isRearrangement(structured))
    return !readsRepeatedly(structured, op->getOpOperand(0)) &&
           !isa<linalg::FillOp>(op);
  return estimateElements(type.getShape()) <= kMaxGeneratedElements ||
         llvm::any_of(getOperandsAndCaptures(op), [](Value operand) {
           return isa<TensorType>(operand.getType()) &&
                  !operand.getDefiningOp<tensor::EmptyOp>();
         });
}

static func::FuncOp buildPrepare(func::FuncOp stage, Value value,
                                 const SetVector<Operation *> &ops) {
  OpBuilder builder(stage.getContext());
  auto prepare = func::FuncOp::create(
      builder, value.getLoc(), "prepare",
      builder.getFunctionType(stage.getArgumentTypes(), value.getType()));
  prepare.setArgAttrsAttr(stage.getArgAttrsAttr());
  prepare->setAttr(attr::kPrepare, builder.getUnitAttr());
  builder.setInsertionPointToStart(prepare.addEntryBlock());
  IRMapping mapping;
  mapping.map(stage.getArguments(), prepare.getArguments());
  for (Operation *op : topologicalSort(ops))
    builder.clone(*op, mapping);
  func::ReturnOp::create(builder, value.getLoc(), mapping.lookup(value));
  eraseUnusedArguments(prepare);
  return prepare;
}

static void hoistWeights(func::FuncOp stage, SymbolTable &symbols) {
  SmallVector<Operation *> ops;
  stage.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    ops.push_back(op);
    return isa<DestinationStyleOpInterface>(op) ? WalkResult::skip()
                                                : WalkResult::advance();
  });
  // Going backwards finds the last step of each computation first.
  DenseSet<Operation *> copied;
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults()) {
      SetVector<Operation *> steps;
      if (result.use_empty() || !isWorthKeeping(result) ||
          !dependsOnlyOnWeights(result, &steps))
        continue;
      func::FuncOp prepare = buildPrepare(stage, result, steps);
      symbols.insert(prepare, Block::iterator(stage));
      NamedAttribute source(attr::kPrepared, FlatSymbolRefAttr::get(prepare));
      (void)stage.insertArgument(
          stage.getNumArguments(), result.getType(),
          DictionaryAttr::get(stage.getContext(), source), result.getLoc());
      result.replaceAllUsesWith(stage.getArguments().back());
      copied.insert_range(steps);
    }
    if (op->use_empty() && copied.contains(op))
      op->erase();
  }
  eraseUnusedArguments(stage);
}

namespace {
struct HoistWeightsPass : baton::impl::HoistWeightsPassBase<HoistWeightsPass> {
  void runOnOperation() override {
    FailureOr<SmallVector<func::FuncOp>> stages = getStages(getOperation());
    if (failed(stages))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (func::FuncOp stage : *stages)
      hoistWeights(stage, symbols);
  }
};
} // namespace
