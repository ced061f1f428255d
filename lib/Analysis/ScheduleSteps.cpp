// Checks the transfers of all micro-batches, as the ranks' steps order them.

#include "baton/Analysis/ScheduleSteps.h"
#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Dialect/Transfers.h"

using namespace mlir;
using namespace mlir::baton;
using ::baton::Schedule;
using ::baton::Step;
using Event = ScheduleGraph::Event;

/// A run with more events is checked as a shorter one.
constexpr int64_t kMaxEvents = 100'000;
/// A third member has a neighbour on each side, as any further one has.
constexpr int64_t kMembersChecked = 3;

/// Splits a stage's events at its yields.
static FailureOr<SmallVector<ArrayRef<Event>>>
getTurns(ArrayRef<Event> events) {
  SmallVector<ArrayRef<Event>> turns;
  const Event *begin = events.begin();
  Operation *drift = nullptr;
  for (const Event &event : events) {
    if (event.isPost() && drift) {
      InFlightDiagnostic error = emitError(
          event.op->getLoc(),
          "the micro-batches of a chain may reach this transfer in any order");
      error.attachNote(drift->getLoc())
          << "how often each yields here depends on its data";
      return error;
    }
    if (event.kind == Event::Kind::Drift)
      drift = event.op;
    if (isa<RegroupOp>(event.op))
      drift = nullptr;
    if (event.kind == Event::Kind::Yield)
      turns.emplace_back(std::exchange(begin, &event + 1), &event);
  }
  turns.emplace_back(begin, events.end());
  return turns;
}

Schedule mlir::baton::getSchedule(ModuleOp module) {
  PacingAttr pacing = getPacing(module);
  MicrobatchesAttr split = getMicrobatches(module);
  return {getMeshStages(module).value_or(1),
          split ? split.getCount() : pacing.getChain(), pacing.getChain(),
          pacing.getPrefetch(), pacing.getOverlaps()};
}

static bool isPrefetch(const Event &event) {
  auto recv = dyn_cast<RecvOp>(event.op);
  return recv && recv.getPrefetch();
}

/// Appends the events of `step` to `all`. Each micro-batch has `own`, and so
/// many `messages`.
static void addEvents(const Step &step, ArrayRef<Event> own,
                      ArrayRef<ArrayRef<Event>> turns, size_t messages,
                      std::vector<Event> &all) {
  auto add = [&](Event event, size_t member = 0) {
    event.message += (step.microbatch + member) * messages;
    all.push_back(event);
  };
  if (step.kind == Step::Kind::Compute)
    return ::baton::forEachTurn(
        step.members, turns.size(), [&](size_t member, size_t turn) {
          for (const Event &event : turns[turn])
            if (event.hasMessage() && !isPrefetch(event))
              add(event, member);
        });
  for (const Event &event : own)
    if (step.kind == Step::Kind::Start && isPrefetch(event))
      add(event);
    else if (step.kind == Step::Kind::Drain && event.isPost())
      add({Event::Kind::Wait, event.op, event.message});
}

/// A message has no identity but its place on its edge, so both ends must post
/// the micro-batches' messages in one order. Each has so many `messages`.
static LogicalResult checkPairs(const ScheduleGraph &run, size_t messages,
                                bool hasChain) {
  // For each edge, the order of its sends and of its receives.
  llvm::MapVector<std::pair<unsigned, unsigned>,
                  std::array<std::vector<unsigned>, 2>>
      orders;
  for (unsigned stage : llvm::seq<unsigned>(run.getStages().size()))
    for (const Event &event : run.getEvents(stage))
      if (event.isPost()) {
        const auto &message = run.getMessages()[event.message];
        orders[{message.from, message.to}][event.kind == Event::Kind::Recv]
            .push_back(event.message);
      }
  for (auto &[edge, order] : orders) {
    auto [sent, received] = std::ranges::mismatch(order[0], order[1]);
    if (sent == order[0].end())
      continue;
    InFlightDiagnostic error =
        emitError(run.getMessages()[*sent].send->getLoc())
        << (hasChain ? "in a chain, " : "") << "this send of micro-batch "
        << *sent / messages << " would meet a receive of micro-batch "
        << *received / messages << ", since "
        << (hasChain ? "only one end yields between its transfers"
                     : "the two stages post them in different orders");
    error.attachNote(run.getMessages()[*received].recv->getLoc())
        << "that receive is here";
    return error;
  }
  return success();
}

LogicalResult ScheduleGraph::verifySteps(ModuleOp module) const {
  if (!module->hasAttr(attr::kPacing) || messages.empty())
    return success();
  Schedule schedule = getSchedule(module);
  schedule.stages = std::ssize(stages);
  int64_t each = 0;
  for (ArrayRef<Event> own : events)
    each += std::ssize(own);
  if (schedule.microbatches > kMaxEvents / each) {
    // Two whole waves, and the start of a third.
    schedule.chain = std::min(schedule.chain, kMembersChecked);
    schedule.prefetch = std::min(schedule.prefetch, schedule.chain);
    schedule.microbatches =
        std::min(schedule.microbatches, 2 * schedule.chain + 1);
  }
  if (schedule.microbatches == 1)
    return success();

  // The graph of the run, in which each micro-batch has its own messages.
  ScheduleGraph run;
  run.stages = stages;
  for (int64_t i = 0; i < schedule.microbatches; ++i)
    llvm::append_range(run.messages, messages);
  for (auto [stage, own] : llvm::enumerate(events)) {
    bool yields = schedule.chain > 1 && containsAny(stages[stage], isTurn);
    FailureOr<SmallVector<ArrayRef<Event>>> turns =
        yields ? getTurns(own) : SmallVector<ArrayRef<Event>>{own};
    if (failed(turns))
      return failure();
    std::vector<Event> &all = run.events.emplace_back();
    ::baton::forEachStep(schedule, stage, yields, [&](const Step &step) {
      addEvents(step, own, *turns, messages.size(), all);
    });
  }
  return failure(failed(checkPairs(run, messages.size(), schedule.chain > 1)) ||
                 failed(run.orderMessages()));
}
