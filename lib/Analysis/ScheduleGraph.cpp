// Pairs a program's messages, and finds their global order or a deadlock.

#include "baton/Analysis/ScheduleGraph.h"
#include "ScheduleTracer.h"
#include "baton/Dialect/Transfers.h"
#include "llvm/ADT/IntEqClasses.h"

#include <set>

using namespace mlir;
using namespace mlir::baton;

static RankedTensorType getMessageType(Operation *transfer) {
  if (auto recv = dyn_cast<RecvOp>(transfer))
    return recv.getPayload();
  auto type = cast<ShapedType>(transfer->getOperand(0).getType());
  return RankedTensorType::get(type.getShape(), type.getElementType());
}

static bool typesAgree(Operation *send, Operation *recv) {
  RankedTensorType sent = getMessageType(send);
  RankedTensorType expected = getMessageType(recv);
  return sent.getElementType() == expected.getElementType() &&
         succeeded(verifyCompatibleShape(sent, expected));
}

/// Completes messages one at a time, as the stages could. The order in which
/// they complete is the global order.
class ScheduleGraph::Orderer {
public:
  explicit Orderer(ScheduleGraph &graph)
      : graph(graph), reached(graph.stages.size()), oldest(graph.stages.size()),
        posts(graph.messages.size()), complete(graph.messages.size()) {}

  LogicalResult run() {
    for (unsigned stage : llvm::seq<unsigned>(graph.stages.size()))
      advance(stage);
    for (unsigned index = 0; !ready.empty(); ++index) {
      unsigned id = pickNext();
      Message &message = graph.messages[id];
      message.issueIndex = index;
      complete[id] = true;
      ready.erase(id);
      advance(message.from);
      advance(message.to);
    }
    for (unsigned stage : llvm::seq<unsigned>(graph.stages.size()))
      if (reached[stage] < graph.events[stage].size())
        return reportDeadlock(stage);
    return success();
  }

private:
  /// Runs `stage` until it has to wait.
  void advance(unsigned stage) {
    ArrayRef<Event> events = graph.events[stage];
    for (size_t &at = reached[stage]; at < events.size(); ++at) {
      const Event &event = events[at];
      if (event.kind == Event::Kind::Wait && !complete[event.message])
        break;
      if (event.isPost() && ++posts[event.message] == 2)
        ready.insert(event.message);
    }
    size_t &at = oldest[stage];
    while (at < events.size() &&
           (!events[at].hasMessage() || complete[events[at].message]))
      ++at;
    if (at < events.size())
      candidates.push_back(events[at].message);
  }

  /// Prefers a message that is next on both of its stages, so that the order
  /// departs from the program's only where it has to.
  unsigned pickNext() {
    auto isNextOn = [&](unsigned stage, unsigned id) {
      return graph.events[stage][oldest[stage]].message == id;
    };
    while (!candidates.empty()) {
      unsigned id = candidates.pop_back_val();
      if (ready.contains(id) && isNextOn(graph.messages[id].from, id) &&
          isNextOn(graph.messages[id].to, id))
        return id;
    }
    return *ready.begin();
  }

  /// The stage that has not posted its half of what `stage` waits for.
  unsigned getAwaitedStage(unsigned stage) const {
    const Message &message = graph.messages[getWait(stage).message];
    return message.from == stage ? message.to : message.from;
  }
  const Event &getWait(unsigned stage) const {
    return graph.events[stage][reached[stage]];
  }

  LogicalResult reportDeadlock(unsigned stage) const {
    // Every stuck stage waits for a stuck stage, so this ends in a cycle.
    SetVector<unsigned> path;
    while (path.insert(stage))
      stage = getAwaitedStage(stage);
    SmallVector<unsigned> cycle(llvm::find(path, stage), path.end());

    InFlightDiagnostic error = emitError(getWait(stage).op->getLoc());
    if (cycle.size() == 1) {
      error << "stage " << stage << " waits for itself";
    } else {
      error << "stages ";
      llvm::interleaveComma(ArrayRef(cycle).drop_back(), error);
      error << " and " << cycle.back() << " wait for each other";
    }
    for (unsigned member : cycle) {
      const Event &wait = getWait(member);
      error.attachNote(wait.op->getLoc())
          << "stage " << member << " waits here for its "
          << (waitsForSend(member) ? "send to" : "receive from") << " stage "
          << getAwaitedStage(member);
    }
    const Message &late = graph.messages[getWait(stage).message];
    error.attachNote((waitsForSend(stage) ? late.recv : late.send)->getLoc())
        << "post this " << (waitsForSend(stage) ? "receive" : "send")
        << " before the wait to break the cycle";
    return error;
  }

  bool waitsForSend(unsigned stage) const {
    // A drain waits at the transfer itself.
    Operation *op = getWait(stage).op;
    Type ticket =
        (isMessage(op) ? op->getResult(0) : op->getOperand(0)).getType();
    return !cast<TicketType>(ticket).getPayload();
  }

  ScheduleGraph &graph;
  /// Per stage: the first event not yet run, and the first not yet complete.
  std::vector<size_t> reached;
  std::vector<size_t> oldest;
  std::vector<uint8_t> posts;
  std::vector<bool> complete;
  std::set<unsigned> ready;
  SmallVector<unsigned> candidates;
};

LogicalResult ScheduleGraph::orderMessages() { return Orderer(*this).run(); }

/// Checks the peers, and takes any send and receive of one edge and type as
/// partners. It is all that can be said when the events are not known.
LogicalResult ScheduleGraph::findPossiblePartners() {
  using Edge = std::pair<unsigned, unsigned>;
  llvm::MapVector<Edge, SmallVector<Operation *>> sends;
  llvm::MapVector<Edge, SmallVector<Operation *>> receives;
  SymbolTableCollection symbols;
  for (unsigned stage : llvm::seq<unsigned>(stages.size())) {
    SetVector<Operation *> functions;
    functions.insert(stages[stage]);
    SmallVector<Operation *> transfers;
    for (size_t i = 0; i < functions.size(); ++i)
      functions[i]->walk([&](Operation *op) {
        if (auto call = dyn_cast<func::CallOp>(op))
          functions.insert(
              symbols.lookupNearestSymbolFrom(op, call.getCalleeAttr()));
        else if (isMessage(op))
          transfers.push_back(op);
      });
    for (Operation *op : transfers) {
      int64_t peer = getPeerStage(op, stage, std::ssize(stages));
      if (peer < 0 || peer >= std::ssize(stages))
        return emitError(op->getLoc())
               << "the peer must be a stage from 0 to " << stages.size() - 1
               << ", but is stage " << peer;
      (isa<RecvOp>(op) ? receives[{peer, stage}] : sends[{stage, peer}])
          .push_back(op);
    }
  }
  for (auto &[edge, ops] : sends) {
    edges.insert(edge);
    for (Operation *send : ops)
      for (Operation *recv : receives.lookup(edge))
        if (typesAgree(send, recv))
          partners.insert({send, recv});
  }
  return success();
}

LogicalResult ScheduleGraph::checkMessages() {
  partners.clear();
  for (const Message &message : messages) {
    if (!message.send || !message.recv) {
      int64_t sent = 0;
      int64_t received = 0;
      for (const Message &other : messages) {
        bool sameEdge = other.from == message.from && other.to == message.to;
        sent += sameEdge && other.send;
        received += sameEdge && other.recv;
      }
      return emitError((message.send ? message.send : message.recv)->getLoc())
             << "every send needs a receive and every receive a send, but "
                "stage "
             << message.from << " sends " << sent << " to stage " << message.to
             << ", which receives " << received;
    }
    if (partners.insert({message.send, message.recv}) &&
        !typesAgree(message.send, message.recv)) {
      InFlightDiagnostic error =
          emitError(message.recv->getLoc())
          << "a receive must have the type of its send, but expects "
          << getMessageType(message.recv) << " and is sent "
          << getMessageType(message.send);
      error.attachNote(message.send->getLoc())
          << "messages from stage " << message.from << " to stage "
          << message.to << " match in order, and this is its send";
      return error;
    }
  }
  return success();
}

FailureOr<ScheduleGraph> ScheduleGraph::build(ModuleOp module) {
  FailureOr<SmallVector<func::FuncOp>> stages = baton::getStages(module);
  if (failed(stages))
    return failure();
  ScheduleGraph graph;
  graph.stages = std::move(*stages);
  if (failed(graph.findPossiblePartners()))
    return failure();
  if (failed(Tracer(graph).traceStages(module)))
    return failure();
  if (graph.undecided) {
    graph.events.assign(graph.stages.size(), {});
    graph.messages.clear();
    return graph;
  }
  if (failed(graph.checkMessages()) || failed(graph.orderMessages()))
    return failure();
  return graph;
}

/// If the stage is the only link between those that it hears from and those
/// that it sends to, nothing else relates the two sides' orders, and one can
/// run a micro-batch ahead of the other.
bool ScheduleGraph::canPrefetch(unsigned stage) const {
  llvm::IntEqClasses sides(stages.size());
  for (auto [from, to] : edges)
    if (from != stage && to != stage)
      sides.join(from, to);
  for (auto [source, to] : edges)
    for (auto [from, destination] : edges)
      if (to == stage && from == stage &&
          sides.findLeader(source) == sides.findLeader(destination))
        return false;
  return !undecided;
}
