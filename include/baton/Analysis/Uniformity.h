// Finds the ops that the ranks of one stage may not all reach.

#ifndef BATON_ANALYSIS_UNIFORMITY_H
#define BATON_ANALYSIS_UNIFORMITY_H

#include "baton/Analysis/ScheduleGraph.h"

namespace mlir::baton {

/// A value *varies* if it comes from a sharded argument or from a collective
/// that gives each rank its own part. Each remembers where that was.
class Uniformity {
public:
  struct Divergence {
    /// The loop or branch whose decision varies.
    Operation *control;
    Value origin;
  };

  Uniformity(ModuleOp module, const ScheduleGraph &graph);

  /// Nothing if every rank of a stage runs `op` as often as the others.
  std::optional<Divergence> findDivergence(Operation *op) const;

  /// Null if all ranks of a stage have the same `value`.
  Value findOrigin(Value value) const { return contents.lookup(value); }

private:
  void visit(Operation *op);
  bool visitControlFlow(Operation *op);
  void visitCompute(Operation *op);
  void flow(ValueRange from, ValueRange to);
  void mark(DenseMap<Value, Value> &origins, ValueRange values, Value origin);

  SymbolTableCollection symbols;
  /// The origins of varying contents, and of varying shapes.
  DenseMap<Value, Value> contents, shapes;
  /// What has been offloaded under each key.
  DenseMap<Attribute, SmallVector<OpOperand *>> offloaded;
  /// Loops and branches, and the functions that are called inside them.
  DenseMap<Operation *, Divergence> divergent;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_UNIFORMITY_H
