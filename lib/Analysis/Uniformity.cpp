// Finds the ops that the ranks of one stage may not all reach.

#include "baton/Analysis/Uniformity.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/State.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::baton;

Uniformity::Uniformity(ModuleOp module, const ScheduleGraph &graph) {
  for (auto function : module.getOps<func::FuncOp>())
    for (BlockArgument argument : function.getArguments())
      for (StringRef name : {attr::kShard, attr::kPart, attr::kRankIndex})
        if (function.getArgAttr(argument.getArgNumber(), name))
          contents[argument] = argument;
  module.walk([&](OffloadOp offload) {
    for (auto [key, source] :
         llvm::zip(offload.getKeys(), offload->getOpOperands()))
      offloaded[key].push_back(&source);
  });
  SmallVector<State> state = findState(module);
  auto learnt = [&] {
    return contents.size() + shapes.size() + divergent.size();
  };
  for (size_t before = SIZE_MAX; before != learnt();) {
    before = learnt();
    module.walk<WalkOrder::PreOrder>([&](Operation *op) { visit(op); });
    for (auto [send, recv] : graph.getPartners())
      mark(contents, recv->getResults(), contents.lookup(send->getOperand(0)));
    for (auto [global, load, store] : state)
      if (load)
        flow(store.getValue(), load.getResult());
  }
}

void Uniformity::mark(DenseMap<Value, Value> &origins, ValueRange values,
                      Value origin) {
  if (origin)
    for (Value value : values)
      origins.try_emplace(value, origin);
}

void Uniformity::flow(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip(from, to)) {
    mark(contents, target, contents.lookup(source));
    mark(shapes, target, shapes.lookup(source));
  }
}

static ValueRange getYielded(Region &region) {
  if (region.empty())
    return {};
  return region.back().getTerminator()->getOperands();
}

static bool hasDynamicShape(Value value) {
  RankedTensorType type = getTensorType(value);
  return type && !type.hasStaticShape();
}

bool Uniformity::visitControlFlow(Operation *op) {
  SmallVector<Value> deciders;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    deciders = op->getOperands().take_front(loop.getNumControlOperands());
    flow(loop.getInitArgs(), loop.getRegionIterArgs());
    flow(loop.getYieldedValues(), loop.getRegionIterArgs());
    flow(loop.getRegionIterArgs(), loop.getResults());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    deciders = {loop.getConditionOp().getCondition()};
    flow(loop.getInits(), loop.getBeforeArguments());
    flow(getYielded(loop.getAfter()), loop.getBeforeArguments());
    flow(loop.getConditionOp().getArgs(), loop.getAfterArguments());
    flow(loop.getConditionOp().getArgs(), loop.getResults());
  } else if (isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op)) {
    deciders = op->getOperands();
    for (Region &region : op->getRegions())
      flow(getYielded(region), op->getResults());
  } else {
    return false;
  }
  for (Value decider : deciders) {
    Value origin = contents.lookup(decider);
    if (!origin)
      continue;
    divergent.try_emplace(op, Divergence{op, origin});
    mark(contents, op->getResults(), origin);
    mark(shapes,
         llvm::filter_to_vector(ValueRange(op->getResults()), hasDynamicShape),
         origin);
  }
  return true;
}

void Uniformity::visitCompute(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  for (Value input : inputs) {
    Value origin = contents.lookup(input);
    mark(contents, op->getResults(), origin);
    // A scalar, or a reshape's list of them, may be a size.
    bool maySize = input.getType().isIndex() ||
                   (isa<tensor::ReshapeOp>(op) && input == op->getOperand(1));
    for (Value result : op->getResults())
      if (hasDynamicShape(result))
        mark(shapes, result, maySize ? origin : shapes.lookup(input));
    for (Region &region : op->getRegions())
      mark(contents, region.getArguments(), origin);
  }
}

void Uniformity::visit(Operation *op) {
  if (std::optional<Collective> collective = Collective::of(op)) {
    if (collective->split || collective->counts)
      mark(contents, op->getResults(), op->getResult(0));
  } else if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee =
        symbols.lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr());
    if (callee.isExternal())
      return visitCompute(op);
    flow(call.getOperands(), callee.getArguments());
    flow(getYielded(callee.getBody()), call.getResults());
    if (std::optional<Divergence> divergence = findDivergence(op))
      divergent.try_emplace(callee, *divergence);
  } else if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    mark(contents, op->getResults(), shapes.lookup(dim.getSource()));
  } else if (auto reload = dyn_cast<ReloadOp>(op)) {
    for (OpOperand *source : offloaded.lookup(reload.getKeyAttr())) {
      flow(source->get(), op->getResults());
      if (std::optional<Divergence> divergence =
              findDivergence(source->getOwner()))
        mark(contents, op->getResults(), divergence->origin);
    }
  } else if (isa<YieldOp>(op)) {
    flow(op->getOperands(), op->getResults());
  } else if (!op->hasTrait<OpTrait::IsIsolatedFromAbove>() &&
             !visitControlFlow(op)) {
    visitCompute(op);
  }
}

std::optional<Uniformity::Divergence>
Uniformity::findDivergence(Operation *op) const {
  while ((op = op->getParentOp()))
    if (auto found = divergent.find(op); found != divergent.end())
      return found->second;
  return std::nullopt;
}
