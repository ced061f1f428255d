// Settles where a chain's micro-batches take turns.
//
// Each message gets a turn, such that a stage yields between two of its
// transfers exactly where their turns differ. Then turn, member and issue
// index order a whole wave, and every rank posts in that order.

#include "Chains.h"
#include "baton/Analysis/Uniformity.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/SCF/Utils/Utils.h"

using namespace mlir;
using namespace mlir::baton;
using Event = ScheduleGraph::Event;

/// Past this many ops, a loop's turns are left to fibers.
constexpr uint64_t kMaxUnrolledOps = 2000;

void baton::dropYields(ModuleOp module, function_ref<bool(YieldOp)> keep) {
  module.walk([&](YieldOp yield) {
    if (keep(yield))
      return;
    yield->replaceAllUsesWith(yield.getValues());
    yield.erase();
  });
}

void baton::dropAllTurns(ModuleOp module) {
  dropYields(module, [](YieldOp) { return false; });
  module.walk([](RegroupOp regroup) { regroup.erase(); });
}

bool baton::unrollYieldingLoops(ModuleOp module) {
  bool changed = false;
  module.walk([&](scf::ForOp loop) {
    std::optional<APInt> trips = loop.getStaticTripCount();
    if (!trips || trips->ugt(kMaxUnrolledOps) || !containsAny(loop, isTurn))
      return;
    uint64_t ops = 0;
    loop.walk([&](Operation *) { ++ops; });
    if (ops * trips->getZExtValue() <= kMaxUnrolledOps)
      changed |= succeeded(loopUnrollFull(loop));
  });
  return changed;
}

FailureOr<ScheduleGraph> baton::buildGraphQuietly(ModuleOp module) {
  ScopedDiagnosticHandler silence(module.getContext(), [](Diagnostic &) {});
  return ScheduleGraph::build(module);
}

template <typename Turn>
static void insertBefore(Operation *op) {
  OpBuilder builder(op);
  Turn::create(builder, op->getLoc(), TypeRange(), ValueRange());
}

/// After yields whose number is not known, the members must meet again before
/// they post anything.
static void regroupAfterDrift(ModuleOp module, const ScheduleGraph &graph) {
  Uniformity uniformity(module, graph);
  SetVector<Operation *> posts;
  for (auto [index, stage] : llvm::enumerate(graph.getStages())) {
    bool drifted = false;
    for (const Event &event : graph.getEvents(index)) {
      if (event.isPost() && std::exchange(drifted, false))
        posts.insert(event.op);
      drifted |= event.kind == Event::Kind::Drift;
    }
    // The ranks of a stage drift alike, unless their shards decide.
    if (containsAny(stage, [&](Operation *op) {
          return isTurn(op) && uniformity.findDivergence(op);
        }))
      stage->walk([&](Operation *op) {
        if (Collective::of(op))
          posts.insert(op);
      });
  }
  llvm::for_each(posts, insertBefore<RegroupOp>);
}

namespace {
/// Two transfers that follow each other on a stage.
struct Succession {
  const Event *first;
  const Event *second;
  bool yields;
};
} // namespace

static std::vector<Succession> findSuccessions(const ScheduleGraph &graph) {
  std::vector<Succession> all;
  for (unsigned stage : llvm::seq<unsigned>(graph.getStages().size())) {
    const Event *last = nullptr;
    bool yields = false;
    for (const Event &event : graph.getEvents(stage)) {
      yields |= event.kind == Event::Kind::Yield;
      if (!event.isPost())
        continue;
      if (last)
        all.push_back({last, &event, yields});
      last = &event;
      yields = false;
    }
  }
  llvm::stable_sort(all, [&](const Succession &a, const Succession &b) {
    return graph.getMessages()[a.second->message].issueIndex <
           graph.getMessages()[b.second->message].issueIndex;
  });
  return all;
}

/// The transfers that start a turn and have no yield before them.
static FailureOr<SetVector<Operation *>>
findMissingYields(const ScheduleGraph &graph) {
  // In the global order one sweep settles the turns. Stages that depart from
  // it need more, or have no turns at all.
  constexpr int kMaxSweeps = 64;
  std::vector<Succession> successions = findSuccessions(graph);
  std::vector<size_t> turns(graph.getMessages().size());
  bool changed = true;
  for (int sweep = 0; std::exchange(changed, false); ++sweep) {
    if (sweep == kMaxSweeps)
      return failure();
    for (auto [first, second, yields] : successions) {
      size_t least = turns[first->message] + yields;
      changed |= turns[second->message] < least;
      turns[second->message] = std::max(turns[second->message], least);
    }
  }
  SetVector<Operation *> missing;
  for (auto [first, second, yields] : successions)
    if (!yields && turns[first->message] != turns[second->message])
      missing.insert(second->op);
  return missing;
}

LogicalResult baton::alignTurns(ModuleOp module) {
  FailureOr<ScheduleGraph> graph = buildGraphQuietly(module);
  if (failed(graph) || graph->getUndecidedOp())
    return failure();
  regroupAfterDrift(module, *graph);
  // In a loop, a new yield also comes before the transfer's other executions.
  for (;;) {
    graph = buildGraphQuietly(module);
    if (failed(graph) || graph->getUndecidedOp())
      return failure();
    FailureOr<SetVector<Operation *>> missing = findMissingYields(*graph);
    if (failed(missing) || missing->empty())
      return missing;
    llvm::for_each(*missing, insertBefore<YieldOp>);
  }
}
