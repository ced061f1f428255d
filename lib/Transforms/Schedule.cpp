// Puts each stage's transfers in the global order, and posts receives early.

#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Transforms/Passes.h"
#include "baton/Transforms/Utils.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "baton/Transforms/Passes.h.inc"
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
    if (event.kind == ScheduleGraph::Event::Kind::Wait)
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

static void schedule(const ScheduleGraph &graph, unsigned stage,
                     bool hasMicrobatches) {
  SmallVector<Operation *> transfers = getMovableTransfers(graph, stage);
  if (transfers.empty())
    return;
  issueInOrder(transfers);
  bool prefetch = hasMicrobatches && graph.canPrefetch(stage) &&
                  std::ranges::is_partitioned(transfers, llvm::IsaPred<RecvOp>);
  Operation *previous = nullptr;
  for (Operation *transfer : transfers) {
    if (auto recv = dyn_cast<RecvOp>(transfer))
      prefetch &= hoist(recv, previous);
    previous = transfer;
  }
  for (Operation *transfer : transfers)
    if (auto recv = dyn_cast<RecvOp>(transfer))
      recv.setPrefetch(prefetch);
}

namespace {
struct SchedulePass : baton::impl::SchedulePassBase<SchedulePass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    buildStagingPipeline().getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OpPassManager staging = buildStagingPipeline();
    if (!isStaged(module) && failed(runPipeline(staging, module)))
      return signalPassFailure();
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
    if (failed(graph))
      return signalPassFailure();
    for (unsigned stage : llvm::seq<unsigned>(graph->getStages().size()))
      schedule(*graph, stage, module->hasAttr(attr::kMicrobatches));
  }
};
} // namespace
