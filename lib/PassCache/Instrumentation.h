// Puts the cache between a pass manager and its passes.

#ifndef BATON_LIB_PASSCACHE_INSTRUMENTATION_H
#define BATON_LIB_PASSCACHE_INSTRUMENTATION_H

#include "Frame.h"
#include "History.h"
#include "mlir/Pass/PassInstrumentation.h"

namespace mlir::baton {

/// Instrumentation sees a run begin and end, and the verifier's verdicts. Only
/// an action handler can skip a pass, so each run has one of those too.
class CacheInstrumentation : public PassInstrumentation {
public:
  CacheInstrumentation(PassCache &cache, PassManager &pm, PassIds ids,
                       RuntimeShape shape, StringRef label)
      : cache(cache), pm(pm), ids(std::move(ids)), shape(shape), label(label) {}

  void runBeforePass(Pass *pass, Operation *op) override;
  void runAfterPass(Pass *pass, Operation *op) override;
  void runAfterPassFailed(Pass *pass, Operation *op) override;

private:
  void beginRun(Operation *op);
  void identifyPasses();
  void execute(const PassExecutionAction &action,
               function_ref<void()> transform);
  void addInnerPass(Pass &pass, Operation *op);
  Frame *findFrame(Operation *op);
  void finishStep(Pass &pass, Operation *op, bool passed);
  void endRun();

  PassCache &cache;
  PassManager &pm;
  PassIds ids;
  RuntimeShape shape;
  std::string label;

  // The rest exists during a run.
  Operation *root = nullptr;
  std::optional<PassContext> context;
  std::optional<Plan> plan;
  std::unique_ptr<Run> run;
  Circumstances circumstances;
  bool ownsHandler = false;
  /// Why the run is not cached although there is a directory, or empty.
  StringRef bypass;
  /// By their ops. The run's mutex guards this.
  DenseMap<Operation *, std::unique_ptr<Frame>> frames;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_INSTRUMENTATION_H
