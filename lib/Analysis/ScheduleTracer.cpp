// Runs each stage's control flow on constants to list its events.

#include "ScheduleTracer.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/ScopeExit.h"

using namespace mlir;
using namespace mlir::baton;

/// Keeps an endless or enormous loop from stalling the compile.
constexpr int64_t kMaxSteps = 32'000'000;

LogicalResult ScheduleGraph::Tracer::traceStages(ModuleOp module) {
  hasMessages = containsAny(module, isMessage);
  // A program that has not been cut can still misuse its keys.
  SmallVector<func::FuncOp> roots = graph.stages;
  if (roots.empty() && !hasMessages)
    for (auto function : module.getOps<func::FuncOp>())
      if (!function.isExternal() && (getInvolvement(function) & Keys) &&
          !containsAny(module, [&](Operation *op) {
            auto call = dyn_cast<func::CallOp>(op);
            return call && call.getCallee() == function.getName();
          }))
        roots.push_back(function);
  graph.events.resize(roots.size());
  for (func::FuncOp function : roots) {
    offloaded.clear();
    if (graph.undecided || failed(traceBlock(function.front(), {})))
      assumeKeys(function);
    ++stage;
  }
  graph.events.resize(graph.stages.size());
  return failure(hasFailed);
}

LogicalResult ScheduleGraph::Tracer::giveUp(Operation *op) {
  graph.undecided = op;
  return failure();
}

ScheduleGraph::Tracer::Known
ScheduleGraph::Tracer::lookup(ValueRange operands) const {
  return llvm::map_to_vector(operands,
                             [&](Value value) { return known.lookup(value); });
}

/// Whether `value` may be the ticket of a send or a receive.
static bool mayBeMessage(Value value) {
  Operation *op = value.getDefiningOp();
  return isa<TicketType>(value.getType()) &&
         (!op || !isa_and_present<BatonDialect>(op->getDialect()) ||
          isMessage(op) || isTurn(op));
}

unsigned ScheduleGraph::Tracer::getInvolvement(Operation *op) {
  if (auto [entry, isNew] = involvements.try_emplace(op, 0); !isNew)
    return entry->second;
  unsigned found = 0;
  op->walk([&](Operation *nested) {
    if (auto call = dyn_cast<func::CallOp>(nested))
      found |= getInvolvement(
          symbols.lookupNearestSymbolFrom(call, call.getCalleeAttr()));
    if (isTurn(nested))
      found |= Turns;
    if (isa<OffloadOp, ReloadOp>(nested))
      found |= Keys;
    // Without any message, every ticket is for something else.
    if (hasMessages && (llvm::any_of(nested->getOperands(), mayBeMessage) ||
                        llvm::any_of(nested->getResults(), mayBeMessage)))
      found |= Messages;
  });
  return involvements[op] = found;
}

FailureOr<ScheduleGraph::Tracer::Known>
ScheduleGraph::Tracer::traceBlock(Block &block, ArrayRef<Attribute> arguments) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    known[argument] = value;
  steps += static_cast<int64_t>(block.getOperations().size());
  if (!block.getParent()->hasOneBlock() || steps > kMaxSteps)
    return giveUp(block.getParentOp());
  for (Operation &op : block.without_terminator()) {
    FailureOr<Known> results = trace(&op);
    if (failed(results))
      return failure();
    results->resize(op.getNumResults());
    for (auto [result, value] : llvm::zip(op.getResults(), *results))
      known[result] = value;
  }
  return lookup(block.getTerminator()->getOperands());
}

ScheduleGraph::Tracer::Known ScheduleGraph::Tracer::post(Operation *op) {
  bool isSend = !isa<RecvOp>(op);
  auto peer =
      static_cast<unsigned>(getPeerStage(op, stage, std::ssize(graph.stages)));
  auto [from, to] = isSend ? std::pair(stage, peer) : std::pair(peer, stage);
  Edge &edge = edges[{from, to}];
  unsigned position = isSend ? edge.sends++ : edge.receives++;
  if (position == edge.messages.size()) {
    edge.messages.push_back(graph.messages.size());
    graph.messages.push_back({from, to});
  }
  unsigned id = edge.messages[position];
  (isSend ? graph.messages[id].send : graph.messages[id].recv) = op;
  graph.events[stage].push_back(
      {isSend ? Event::Kind::Send : Event::Kind::Recv, op, id});
  return {Builder(op->getContext()).getIndexAttr(id)};
}

static Attribute foldScalar(Operation *op, ArrayRef<Attribute> operands) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex() ||
      op->getNumRegions() != 0 || llvm::is_contained(operands, Attribute()))
    return {};
  // Folding may change an op in place, and this is only an analysis.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed((*copy)->fold(operands, folded)) || folded.empty())
    return {};
  for (auto [operand, value] : llvm::zip(op->getOperands(), operands))
    if (folded.front() == OpFoldResult(operand))
      return value;
  return dyn_cast_if_present<IntegerAttr>(dyn_cast<Attribute>(folded.front()));
}

FailureOr<ScheduleGraph::Tracer::Known>
ScheduleGraph::Tracer::trace(Operation *op) {
  if (isa<SendOp, SendBufferOp, RecvOp>(op))
    return post(op);
  Known operands = lookup(op->getOperands());
  if (isTurn(op)) {
    graph.events[stage].push_back({Event::Kind::Yield, op});
    return operands;
  }
  if (isa<WaitOp, WaitBufferOp>(op)) {
    if (!hasMessages || !mayBeMessage(op->getOperand(0)) ||
        isa_and_present<UnitAttr>(operands[0]))
      return Known();
    if (!operands[0])
      return giveUp(op);
    auto message =
        static_cast<unsigned>(cast<IntegerAttr>(operands[0]).getInt());
    graph.events[stage].push_back({Event::Kind::Wait, op, message});
    return Known();
  }
  traceKeys(op);
  if (op->getNumResults() == 1 && isa<TicketType>(op->getResultTypes()[0]) &&
      !mayBeMessage(op->getResult(0)))
    return Known{UnitAttr::get(op->getContext())};
  if (isa<arith::SelectOp>(op) && operands[0])
    return Known{operands[isZeroInteger(operands[0]) ? 2 : 1]};
  if (op->getNumRegions() == 0 && !isa<func::CallOp>(op))
    return Known{foldScalar(op, operands)};
  unsigned involvement = getInvolvement(op);
  if (involvement & Messages)
    return traceControlFlow(op);
  std::vector<Event> &events = graph.events[stage];
  if (involvement & Turns)
    events.push_back({Event::Kind::Drift, op});
  // It may still compute a trip count, but need not be understood.
  if (!(involvement & Keys) &&
      (!hasMessages || llvm::none_of(op->getResultTypes(), [](Type type) {
        return type.isIntOrIndex();
      })))
    return Known();
  size_t count = events.size();
  FailureOr<Known> results = traceControlFlow(op);
  events.erase(events.begin() + static_cast<ptrdiff_t>(count), events.end());
  graph.undecided = nullptr;
  if (failed(results))
    assumeKeys(op);
  return results.value_or(Known());
}

FailureOr<ScheduleGraph::Tracer::Known>
ScheduleGraph::Tracer::traceLoop(Block &body, Known state, int64_t begin,
                                 int64_t end, int64_t step) {
  Value counter = body.getArgument(0);
  for (int64_t i = begin; i < end;) {
    state.insert(state.begin(), counter.use_empty()
                                    ? nullptr
                                    : IntegerAttr::get(counter.getType(), i));
    FailureOr<Known> next = traceBlock(body, state);
    if (failed(next))
      return failure();
    state = std::move(*next);
    if (llvm::AddOverflow(i, step, i))
      break;
  }
  return state;
}

FailureOr<ScheduleGraph::Tracer::Known>
ScheduleGraph::Tracer::traceControlFlow(Operation *op) {
  Known operands = lookup(op->getOperands());
  auto integer = [&](unsigned i) {
    return cast<IntegerAttr>(operands[i]).getValue().getSExtValue();
  };

  if (auto call = dyn_cast<func::CallOp>(op)) {
    auto callee =
        symbols.lookupNearestSymbolFrom<func::FuncOp>(op, call.getCalleeAttr());
    if (callee.isExternal() || !activeCallees.insert(callee).second)
      return giveUp(op);
    llvm::scope_exit leave([&] { activeCallees.erase(callee); });
    return traceBlock(callee.front(), operands);
  }
  if (auto region = dyn_cast<scf::ExecuteRegionOp>(op))
    return traceBlock(region.getRegion().front(), {});
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && operands[0]) {
    Block *taken = integer(0) ? branch.thenBlock() : branch.elseBlock();
    return taken ? traceBlock(*taken, {}) : Known();
  }
  if (auto choice = dyn_cast<scf::IndexSwitchOp>(op); choice && operands[0]) {
    const int64_t *found = llvm::find(choice.getCases(), integer(0));
    return traceBlock(
        found == choice.getCases().end()
            ? choice.getDefaultBlock()
            : choice.getCaseBlock(found - choice.getCases().begin()),
        {});
  }
  if (auto loop = dyn_cast<scf::ForOp>(op);
      loop && operands[0] && operands[1] && operands[2] && integer(2) > 0)
    return traceLoop(*loop.getBody(), Known(llvm::drop_begin(operands, 3)),
                     integer(0), integer(1), integer(2));
  if (auto loop = dyn_cast<affine::AffineForOp>(op);
      loop && loop.hasConstantBounds())
    return traceLoop(*loop.getBody(), lookup(loop.getInits()),
                     loop.getConstantLowerBound(), loop.getConstantUpperBound(),
                     loop.getStepAsInt());
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    for (FailureOr<Known> state = operands; succeeded(state);) {
      state = traceBlock(*loop.getBeforeBody(), *state);
      if (failed(state))
        break;
      if (!state->front())
        return giveUp(op);
      Known forwarded(llvm::drop_begin(*state));
      if (isZeroInteger(state->front()))
        return forwarded;
      state = traceBlock(*loop.getAfterBody(), forwarded);
    }
    return failure();
  }
  return giveUp(op);
}
