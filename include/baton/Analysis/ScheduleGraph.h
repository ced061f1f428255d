// The transfers of one micro-batch on all stages: who meets whom, and when.

#ifndef BATON_ANALYSIS_SCHEDULEGRAPH_H
#define BATON_ANALYSIS_SCHEDULEGRAPH_H

#include "baton/Dialect/Program.h"

namespace mlir::baton {

/// Each stage is a sequence of events, found by running its control flow on
/// constants. A message joins the k-th send and the k-th receive of an edge,
/// and is complete once both are posted; a wait comes after its message.
/// Collectives are left out: a stage's ranks post them in one order, and need
/// nothing of other stages to complete them.
class ScheduleGraph {
public:
  struct Event {
    /// A drift is control flow that yields some number of times.
    enum class Kind : uint8_t { Send, Recv, Wait, Yield, Drift };
    bool isPost() const { return kind == Kind::Send || kind == Kind::Recv; }
    bool hasMessage() const { return isPost() || kind == Kind::Wait; }

    Kind kind;
    Operation *op;
    unsigned message = 0;
  };

  struct Message {
    unsigned from;
    unsigned to;
    Operation *send = nullptr;
    Operation *recv = nullptr;
    /// Its place in the global order. If every rank issues its transfers in
    /// that order, the program cannot deadlock even where they are serialised.
    unsigned issueIndex = 0;
  };

  /// Emits an error for a peer outside the mesh, a transfer without a partner,
  /// partners of different types, and a deadlock of one micro-batch.
  static FailureOr<ScheduleGraph> build(ModuleOp module);

  /// Emits an error if the steps in which the ranks of a scheduled module take
  /// their micro-batches would mix up messages or deadlock.
  LogicalResult verifySteps(ModuleOp module) const;

  ArrayRef<func::FuncOp> getStages() const { return stages; }

  /// The op whose control flow kept the events from being known, if any. Then
  /// there are no events or messages, only partners.
  Operation *getUndecidedOp() const { return undecided; }

  ArrayRef<Event> getEvents(unsigned stage) const { return events[stage]; }
  ArrayRef<Message> getMessages() const { return messages; }

  /// Every send and receive that may match each other.
  ArrayRef<std::pair<Operation *, Operation *>> getPartners() const {
    return partners.getArrayRef();
  }

  /// Whether a global order still exists when `stage` posts the next
  /// micro-batch's receives before this one's sends.
  bool canPrefetch(unsigned stage) const;

private:
  class Tracer;
  class Orderer;

  LogicalResult findPossiblePartners();
  LogicalResult checkMessages();
  LogicalResult orderMessages();

  SmallVector<func::FuncOp> stages;
  std::vector<std::vector<Event>> events;
  std::vector<Message> messages;
  SetVector<std::pair<Operation *, Operation *>> partners;
  /// The directed edges between stages that carry a message.
  SetVector<std::pair<unsigned, unsigned>> edges;
  Operation *undecided = nullptr;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_SCHEDULEGRAPH_H
