// Checks the transfers of the micro-batches that take turns in a chain.

#include "baton/Analysis/ScheduleGraph.h"

using namespace mlir;
using namespace mlir::baton;
using Event = ScheduleGraph::Event;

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

FailureOr<ScheduleGraph> ScheduleGraph::interleave(int64_t chain) const {
  auto members = static_cast<unsigned>(std::min(chain, kMembersChecked));
  auto count = static_cast<unsigned>(messages.size());
  ScheduleGraph wave;
  wave.stages = stages;
  for (unsigned member = 0; member < members; ++member)
    llvm::append_range(wave.messages, messages);
  // For each edge, the order of its sends and of its receives.
  llvm::MapVector<std::pair<unsigned, unsigned>,
                  std::array<std::vector<unsigned>, 2>>
      orders;
  for (ArrayRef<Event> own : events) {
    FailureOr<SmallVector<ArrayRef<Event>>> turns = getTurns(own);
    if (failed(turns))
      return failure();
    std::vector<Event> &merged = wave.events.emplace_back();
    for (ArrayRef<Event> turn : *turns)
      for (unsigned member = 0; member < members; ++member)
        for (Event event : turn) {
          if (event.kind == Event::Kind::Drift)
            continue;
          const Message &message = messages[event.message];
          event.message += member * count;
          merged.push_back(event);
          if (event.isPost())
            orders[{message.from, message.to}][event.kind == Event::Kind::Recv]
                .push_back(event.message);
        }
  }
  for (auto &[edge, order] : orders) {
    auto [sent, received] = std::ranges::mismatch(order[0], order[1]);
    if (sent == order[0].end())
      continue;
    InFlightDiagnostic error =
        emitError(wave.messages[*sent].send->getLoc())
        << "in a chain, this send of micro-batch " << *sent / count
        << " would meet a receive of micro-batch " << *received / count
        << ", since only one end yields between its transfers";
    error.attachNote(wave.messages[*received].recv->getLoc())
        << "that receive is here";
    return error;
  }
  return wave;
}
