// Runs each stage's control flow on constants to list its events.

#ifndef BATON_LIB_ANALYSIS_SCHEDULETRACER_H
#define BATON_LIB_ANALYSIS_SCHEDULETRACER_H

#include "baton/Analysis/ScheduleGraph.h"

namespace mlir::baton {

class ScheduleGraph::Tracer {
public:
  explicit Tracer(ScheduleGraph &graph) : graph(graph) {}

  /// Fills in the graph's events and messages, or else its undecided op. Emits
  /// an error for a wrong use of a key.
  LogicalResult traceStages(ModuleOp module);

private:
  /// A constant, or a ticket as its message's number, or as unit if it is
  /// for no message; null if unknown.
  using Known = SmallVector<Attribute>;

  FailureOr<Known> traceBlock(Block &block, ArrayRef<Attribute> arguments);
  FailureOr<Known> trace(Operation *op);
  FailureOr<Known> traceControlFlow(Operation *op);
  Known post(Operation *op);
  Known lookup(ValueRange operands) const;
  enum Involvement : uint8_t { Messages = 1, Turns = 2, Keys = 4 };
  /// A set of those, for `op`, the ops in it and the functions that they call.
  unsigned getInvolvement(Operation *op);
  LogicalResult giveUp(Operation *op);
  FailureOr<Known> traceLoop(Block &body, Known state, int64_t begin,
                             int64_t end, int64_t step);

  void traceKeys(Operation *op);
  /// For control flow that is not understood: any of its offloads may come
  /// first.
  void assumeKeys(Operation *op);

  struct Edge {
    std::vector<unsigned> messages;
    unsigned sends = 0;
    unsigned receives = 0;
  };

  ScheduleGraph &graph;
  SymbolTableCollection symbols;
  DenseMap<std::pair<unsigned, unsigned>, Edge> edges;
  DenseMap<Value, Attribute> known;
  DenseMap<Operation *, unsigned> involvements;
  DenseSet<Operation *> activeCallees;
  /// The stage's keys so far, each with its first offload and its type.
  DenseMap<StringAttr, std::pair<Operation *, Type>> offloaded;
  bool hasFailed = false;
  bool hasMessages = false;
  unsigned stage = 0;
  int64_t steps = 0;
};

} // namespace mlir::baton

#endif // BATON_LIB_ANALYSIS_SCHEDULETRACER_H
