// Puts each stage's transfers in the global order, and hides them.

#include "Chains.h"
#include "Overlap.h"
#include "StateOrder.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Distribute/Staging.h"
#include "baton/Schedule/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "baton/Schedule/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// The stage's sends and receives in the global order, or nothing if control
/// flow is in the way of moving them.
static SmallVector<Operation *> getMovableTransfers(const ScheduleGraph &graph,
                                                    unsigned stage) {
  func::FuncOp function = graph.getStages()[stage];
  SmallVector<ScheduleGraph::Event> posts;
  for (const ScheduleGraph::Event &event : graph.getEvents(stage)) {
    if (!event.isPost())
      continue;
    if (event.op->getParentOp() != function ||
        !llvm::all_of(event.op->getUsers(), [&](Operation *user) {
          return isa<WaitOp>(user) && user->getParentOp() == function;
        }))
      return {};
    posts.push_back(event);
  }
  llvm::stable_sort(posts, [&](const auto &a, const auto &b) {
    return graph.getMessages()[a.message].issueIndex <
           graph.getMessages()[b.message].issueIndex;
  });
  return llvm::map_to_vector(posts, [](const auto &post) { return post.op; });
}

/// Delays each transfer that comes too early. It still precedes its waits: a
/// wait before another transfer's post puts it before that one globally.
static void issueInOrder(ArrayRef<Operation *> transfers) {
  for (auto [earlier, later] : llvm::zip(transfers, transfers.drop_front()))
    if (later->isBeforeInBlock(earlier))
      later->moveAfter(earlier);
}

static bool hoist(RecvOp recv, Operation *previous) {
  Operation *point =
      previous ? previous->getNextNode() : &recv->getBlock()->front();
  if (point == recv)
    return true;
  if (!llvm::all_of(recv.getSizes(),
                    [&](Value size) { return canComputeBefore(size, point); }))
    return false;
  recv->moveBefore(point);
  for (Value size : recv.getSizes())
    computeBefore(size, recv);
  return true;
}

/// In a loop or a branch, lets a transfer pass the next one if that comes first
/// in the global order each time, and nothing between them waits or yields.
static void orderNestedTransfers(const ScheduleGraph &graph, unsigned stage) {
  llvm::MapVector<Operation *, SmallVector<unsigned>> places;
  for (const ScheduleGraph::Event &event : graph.getEvents(stage))
    if (event.isPost() && !isa<func::FuncOp>(event.op->getParentOp()))
      places[event.op].push_back(graph.getMessages()[event.message].issueIndex);
  auto sink = [&](Operation *op) {
    Operation *next = op->getNextNode();
    while (next && isMemoryEffectFree(next) &&
           !getOperandsAndCaptures(next).contains(op->getResult(0)))
      next = next->getNextNode();
    if (!places.contains(next) ||
        !llvm::all_of_zip(places[next], places[op], std::less<>()))
      return false;
    op->moveAfter(next);
    return true;
  };
  for (Operation *op : llvm::reverse(places.keys()))
    while (sink(op))
      ;
}

/// Returns whether every receive could move up to the transfer before it.
static bool hoistReceives(ArrayRef<Operation *> transfers) {
  bool all = true;
  Operation *previous = nullptr;
  for (Operation *transfer : transfers) {
    if (auto recv = dyn_cast<RecvOp>(transfer))
      all &= hoist(recv, previous);
    previous = transfer;
  }
  return all;
}

/// Later micro-batches' receives are posted in their order, which is the
/// sender's only if no yield lies between them.
static void markPrefetches(ArrayRef<Operation *> transfers) {
  auto receives = transfers.take_while(llvm::IsaPred<RecvOp>);
  if (receives.empty() || llvm::any_of(transfers.drop_front(receives.size()),
                                       llvm::IsaPred<RecvOp>))
    return;
  for (Operation *op = receives.front(); op != receives.back();
       op = op->getNextNode())
    if (isTurn(op))
      return;
  for (Operation *recv : receives)
    cast<RecvOp>(recv).setPrefetch(true);
}

namespace {
struct SchedulePass : baton::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
  }

  /// Returns whether the program had any yield, of any schedule.
  bool keepActiveYields(ModuleOp module, bool chains) {
    bool hasAny = false;
    bool hasActive = false;
    dropYields(module, [&](YieldOp yield) {
      bool isActive = yield.getSchedule().value_or("default") == schedule;
      hasAny = true;
      hasActive |= isActive;
      return isActive && chains;
    });
    if (!hasActive && schedule != "default")
      emitWarning(module.getLoc())
          << "no yield has the schedule '" << schedule << "'";
    return hasAny;
  }

  void setPacing(ModuleOp module, int64_t length) {
    int64_t depth = prefetch < 0 ? length : prefetch.getValue();
    module->setAttr(attr::kPacing,
                    PacingAttr::get(&getContext(), length, overlap ? depth : 0,
                                    overlap, memberStreams && length > 1));
  }

  /// Returns the length of the chain.
  int64_t formChain(ModuleOp module, int64_t length, bool isUsers) {
    Operation *first = nullptr;
    containsAny(module,
                [&](Operation *op) { return isTurn(op) && (first = op); });
    if (!first)
      return 1;
    Location loc = first->getLoc();
    if (succeeded(alignTurns(module))) {
      setPacing(module, length);
      ScopedDiagnosticHandler silence(&getContext(), [](Diagnostic &) {});
      if (FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
          succeeded(graph) && succeeded(graph->verifySteps(module)))
        return length;
    }
    if (isUsers)
      emitWarning(
          loc,
          "cannot find one order for the transfers of micro-batches that take "
          "turns, so they run one at a time; --chain 1 says so without this "
          "warning");
    dropAllTurns(module);
    return 1;
  }

  LogicalResult run(ModuleOp module) {
    if (chain < 1 || chain > kMaxChain || prefetch > kMaxChain)
      return emitError(module.getLoc())
             << "a chain has from 1 to " << kMaxChain
             << " members, and at most so many micro-batches are prefetched";
    auto split = getMicrobatches(module);
    int64_t length =
        split && overlap ? std::min<int64_t>(chain, split.getCount()) : 1;
    bool hasYields = keepActiveYields(module, length > 1);
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    if (unrollYieldingLoops(module) && failed(runPipeline(cleanup, module)))
      return failure();
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
    if (failed(graph))
      return failure();

    SmallVector<SmallVector<Operation *>> prefetchable;
    for (auto [stage, function] : llvm::enumerate(graph->getStages())) {
      SmallVector<Operation *> transfers = getMovableTransfers(*graph, stage);
      if (!transfers.empty())
        issueInOrder(transfers);
      orderNestedTransfers(*graph, stage);
      if (!overlap)
        continue;
      if (hoistReceives(transfers) && split && prefetch != 0 &&
          graph->canPrefetch(stage))
        prefetchable.push_back(transfers);
      startEarlyAndWaitLate(function);
      if (!hasYields && length > 1)
        yieldBeforeWaits(*graph, stage, getMeshWidth(module).value_or(1));
      if (length > 1 && module->hasAttr(attr::kMemoryBudget))
        yieldBeforeWeights(function);
      orderStateAccesses(function);
    }
    if (!overlap)
      waitAtOnce(module);
    length = formChain(module, length, hasYields);
    llvm::for_each(prefetchable, markPrefetches);
    setPacing(module, length);
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module->hasAttr(attr::kPacing))
      return;
    OpPassManager staging = buildStagingPipeline();
    if ((!isStaged(module) && failed(runPipeline(staging, module))) ||
        failed(run(module)))
      signalPassFailure();
  }
};
} // namespace
