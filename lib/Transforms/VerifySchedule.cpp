// Reports what the schedule graph finds wrong, or cannot decide.

#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_VERIFYSCHEDULEPASS
#include "baton/Transforms/Passes.h.inc"

namespace {
struct VerifySchedulePass : impl::VerifySchedulePassBase<VerifySchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(getOperation());
    if (failed(graph))
      return signalPassFailure();
    if (Operation *op = graph->getUndecidedOp(); op && warn)
      emitWarning(op->getLoc(),
                  "cannot tell at compile time which transfers this makes, so "
                  "a deadlock would show only as a timeout");
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace mlir::baton
