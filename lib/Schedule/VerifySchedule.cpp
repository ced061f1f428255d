// Reports what the schedule graph finds wrong, or cannot decide.

#include "StateOrder.h"
#include "VerifyBuffers.h"
#include "baton/Analysis/Uniformity.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Schedule/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_VERIFYSCHEDULEPASS
#include "baton/Schedule/Passes.h.inc"

static LogicalResult checkCollectives(ModuleOp module,
                                      const ScheduleGraph &graph) {
  auto isCollective = [](Operation *op) {
    return Collective::of(op).has_value();
  };
  if (getMeshWidth(module) == 1 || !containsAny(module, isCollective))
    return success();
  Uniformity uniformity(module, graph);
  return failure(containsAny(module, [&](Operation *op) {
    std::optional<Collective> collective = Collective::of(op);
    if (!collective)
      return false;
    if (Value origin = isa<CountedAllToAllOp>(op)
                           ? uniformity.findOrigin(collective->counts)
                           : nullptr) {
      emitError(op->getLoc(),
                "the ranks of a stage may disagree on these counts")
              .attachNote(origin.getLoc())
          << "this differs between the ranks; all_gather it first";
      return true;
    }
    std::optional<Uniformity::Divergence> divergence =
        uniformity.findDivergence(op);
    if (!divergence)
      return false;
    InFlightDiagnostic error = emitError(
        op->getLoc(), "every rank of a stage must reach a collective, but this "
                      "one is under control that depends on a sharded value");
    error.attachNote(divergence->control->getLoc())
        << "the ranks may decide differently here";
    error.attachNote(divergence->origin.getLoc())
        << "this differs between the ranks; all_reduce the decision first";
    return true;
  }));
}

namespace {
struct VerifySchedulePass : impl::VerifySchedulePassBase<VerifySchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(getOperation());
    if (failed(graph) || failed(graph->verifySteps(getOperation())) ||
        failed(checkCollectives(getOperation(), *graph)) ||
        failed(verifyState(getOperation())))
      return signalPassFailure();
    for (func::FuncOp stage : graph->getStages())
      if (failed(verifyTransferBuffers(stage)))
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
