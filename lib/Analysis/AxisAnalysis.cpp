// Spreads an axis over a program until nothing more is learnt.

#include "baton/Analysis/AxisAnalysis.h"
#include "baton/Dialect/Keys.h"
#include "baton/Dialect/State.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
/// Uses whose values become `targets`, by control flow, as a message, under a
/// key or as state. They all have the axis in the same place, or none has.
struct Flow {
  Operation *op;
  SmallVector<OpOperand *> sources;
  SmallVector<Value> targets;
};

class Propagator {
public:
  Propagator(const ScheduleGraph &graph, SymbolicSizes &sizes,
             AxisAnalysis &result, StringRef name, AxisAnalysis::Refusal report)
      : graph(graph), sizes(sizes), result(result), name(name), report(report) {
  }

  LogicalResult run();

private:
  LogicalResult refuse(Operation *op, StringRef reason) const;
  void findFlows();
  void findKeyFlows(func::FuncOp stage);
  void addFlow(Flow flow);
  LogicalResult visit(Operation *op);
  LogicalResult visit(const Flow &flow);
  LogicalResult apply(Operation *op, OpAxes axes);
  LogicalResult want(OpOperand &use, const Axis &axis);
  void findInputs(Value value, const Axis &axis);
  void markInput(int64_t input, const Axis &axis);
  std::optional<Axis> getAxis(Value value) const;

  const ScheduleGraph &graph;
  SymbolicSizes &sizes;
  AxisAnalysis &result;
  StringRef name;
  AxisAnalysis::Refusal report;
  std::vector<Flow> flows;
  DenseMap<Operation *, SmallVector<unsigned>> flowsAt;
  DenseMap<Value, SmallVector<unsigned>> flowsInto;
  DenseSet<std::pair<Value, unsigned>> searched;
};
} // namespace

LogicalResult Propagator::refuse(Operation *op, StringRef reason) const {
  report(op,
         llvm::formatv(/*Validate=*/false, reason.str().c_str(), name).str());
  return failure();
}

constexpr StringLiteral kCombinesRows = "it combines each row with the others";

std::optional<Axis> Propagator::getAxis(Value value) const {
  const auto *found = result.carriers.find(value);
  if (found == result.carriers.end())
    return std::nullopt;
  return found->second;
}

void Propagator::addFlow(Flow flow) {
  if (!flow.targets.empty() && !getTensorType(flow.targets.front()))
    return;
  flowsAt[flow.op].push_back(flows.size());
  for (OpOperand *source : flow.sources)
    flowsAt[source->getOwner()].push_back(flows.size());
  for (Value target : flow.targets)
    flowsInto[target].push_back(flows.size());
  flows.push_back(std::move(flow));
}

void Propagator::findKeyFlows(func::FuncOp stage) {
  llvm::MapVector<Attribute, Flow> keys;
  DenseSet<Attribute> rowwise;
  SymbolTableCollection symbols;
  forEachReachable(stage, symbols, [&](Operation *op) {
    for (auto [i, key] : llvm::enumerate(getKeys(op))) {
      if (!stage->isAncestor(op)) {
        // Only calls to rowwise functions are left by the import.
        if (isa<OffloadOp>(op) && hasDynamicRows(op->getOperand(i)))
          rowwise.insert(key);
        continue;
      }
      Flow &flow = keys.try_emplace(key, Flow{op, {}, {}}).first->second;
      if (isa<OffloadOp>(op))
        flow.sources.push_back(&op->getOpOperand(i));
      else
        flow.targets.push_back(op->getResult(0));
    }
  });
  for (auto &[key, flow] : keys) {
    if (rowwise.contains(key))
      for (Value target : flow.targets)
        result.carriers.try_emplace(target, Axis());
    addFlow(std::move(flow));
  }
}

void Propagator::findFlows() {
  for (func::FuncOp stage : graph.getStages()) {
    findKeyFlows(stage);
    for (auto [global, load, store] : findState(stage))
      if (load)
        addFlow({store, {&store.getValueMutable()}, {load.getResult()}});
  }
  for (auto [send, recv] : graph.getPartners())
    addFlow({recv, {&send->getOpOperand(0)}, {recv->getResult(0)}});
  auto yielded = [](Region &region, unsigned i) {
    return &region.front().getTerminator()->getOpOperand(i);
  };
  for (func::FuncOp stage : graph.getStages())
    stage.walk([&](Operation *op) {
      if (isa<YieldOp>(op)) {
        for (unsigned i : llvm::seq(op->getNumResults()))
          addFlow({op, {&op->getOpOperand(i)}, {op->getResult(i)}});
      } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
        for (unsigned i : llvm::seq(op->getNumResults()))
          addFlow(
              {op,
               {&loop.getInitArgsMutable()[i], yielded(loop.getRegion(), i)},
               {loop.getRegionIterArg(i), op->getResult(i)}});
      } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        for (unsigned i : llvm::seq(op->getNumOperands()))
          addFlow({op,
                   {&op->getOpOperand(i), yielded(loop.getAfter(), i)},
                   {loop.getBeforeArguments()[i]}});
        for (unsigned i : llvm::seq(op->getNumResults()))
          addFlow({op,
                   {yielded(loop.getBefore(), i + 1)},
                   {loop.getAfterArguments()[i], op->getResult(i)}});
      } else if (isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp>(op)) {
        for (unsigned i : llvm::seq(op->getNumResults())) {
          Flow flow{op, {}, {op->getResult(i)}};
          for (Region &region : op->getRegions())
            flow.sources.push_back(yielded(region, i));
          addFlow(std::move(flow));
        }
      }
    });
}

void Propagator::markInput(int64_t input, const Axis &axis) {
  for (func::FuncOp stage : graph.getStages())
    for (Value argument : stage.getArguments())
      if (getInputIndex(argument) == input)
        result.carriers.try_emplace(argument, axis);
}

void Propagator::findInputs(Value start, const Axis &startAxis) {
  SmallVector<std::pair<Value, Axis>, 0> pending = {{start, startAxis}};
  while (!pending.empty()) {
    auto [value, axis] = pending.pop_back_val();
    if (getAxis(value) || !searched.insert({value, axis.dim}).second)
      continue;
    if (std::optional<int64_t> input = getInputIndex(value)) {
      // The runtime cannot slice within a factor that it does not know.
      if (axis.outer.asConstant())
        markInput(*input, axis);
    } else if (flowsInto.contains(value)) {
      for (unsigned id : flowsInto[value])
        for (OpOperand *source : flows[id].sources)
          pending.emplace_back(source->get(), axis);
    } else if (auto produced = dyn_cast<OpResult>(value)) {
      OpAxes axes = followFromResult(produced, axis, sizes);
      for (auto [operand, operandAxis] :
           llvm::zip(produced.getOwner()->getOperands(), axes.operands))
        if (operandAxis)
          pending.emplace_back(operand, *operandAxis);
    }
  }
}

LogicalResult Propagator::want(OpOperand &use, const Axis &axis) {
  // A tensor in flight cannot be sliced, so it has to be sent in slices.
  if (isa<TicketType>(use.get().getType()))
    result.carriers.try_emplace(use.get(), axis);
  findInputs(use.get(), axis);
  if (result.wanted.try_emplace(&use, axis).first->second != axis ||
      getAxis(use.get()).value_or(axis) != axis)
    return refuse(use.getOwner(), kCombinesRows);
  return success();
}

LogicalResult Propagator::apply(Operation *op, OpAxes axes) {
  if (!axes.refusal.empty())
    return refuse(op, axes.refusal);
  for (auto [use, axis] : llvm::zip(op->getOpOperands(), axes.operands)) {
    if (!axis && getAxis(use.get()))
      return refuse(op, kCombinesRows);
    if (axis && failed(want(use, *axis)))
      return failure();
  }
  for (auto [value, axis] : llvm::zip(op->getResults(), axes.results))
    if (axis && result.carriers.try_emplace(value, *axis).first->second != axis)
      return refuse(op, kCombinesRows);
  result.ops[op] = std::move(axes);
  return success();
}

LogicalResult Propagator::visit(const Flow &flow) {
  std::optional<Axis> axis;
  for (OpOperand *source : flow.sources) {
    axis = axis ? axis : getAxis(source->get());
    if (!axis && result.wanted.contains(source))
      axis = result.wanted[source];
  }
  for (Value target : flow.targets)
    axis = axis ? axis : getAxis(target);
  if (!axis)
    return success();
  for (Value target : flow.targets)
    if (result.carriers.try_emplace(target, *axis).first->second != axis)
      return refuse(flow.op, "it moves {0} to another dimension");
  if (isa<OffloadOp>(flow.op) && !axis->outer.asConstant())
    return refuse(flow.op, "it offloads {0} merged into a '?' before it");
  for (OpOperand *source : flow.sources)
    if (failed(want(*source, *axis)))
      return failure();
  return success();
}

LogicalResult Propagator::visit(Operation *op) {
  if (flowsAt.contains(op))
    return success(llvm::all_of(
        flowsAt[op], [&](unsigned id) { return succeeded(visit(flows[id])); }));
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex())
    return success();
  for (OpOperand &use : op->getOpOperands()) {
    std::optional<Axis> axis = getAxis(use.get());
    if (!axis)
      continue;
    if (isa<func::ReturnOp, SendOp>(op)) {
      if (isa<func::ReturnOp>(op) && !axis->outer.asConstant())
        return refuse(op, "it returns {0} merged into a '?' before it");
      continue;
    }
    auto read = dyn_cast<tensor::ExtractOp>(op);
    auto parent = op->getParentOfType<linalg::LinalgOp>();
    if (!read || !parent)
      return apply(op, followFromOperand(use, *axis, sizes));
    result.rowReads[op] = *axis;
    return apply(parent, followFromRead(read, *axis, sizes));
  }
  return success();
}

LogicalResult Propagator::run() {
  findFlows();
  auto learnt = [&] { return result.carriers.size() + result.wanted.size(); };
  for (size_t before = 0; before != learnt();) {
    before = learnt();
    for (func::FuncOp stage : graph.getStages())
      if (stage
              .walk<WalkOrder::PreOrder>(
                  [&](Operation *op) { return WalkResult(visit(op)); })
              .wasInterrupted())
        return failure();
  }
  return success();
}

FailureOr<AxisAnalysis> AxisAnalysis::run(const ScheduleGraph &graph,
                                          SymbolicSizes &sizes,
                                          ValueRange seeds, unsigned dim,
                                          StringRef name, Refusal refuse) {
  AxisAnalysis result;
  for (Value seed : seeds)
    result.carriers.try_emplace(seed, Axis{dim});
  if (failed(Propagator(graph, sizes, result, name, refuse).run()))
    return failure();
  return result;
}
