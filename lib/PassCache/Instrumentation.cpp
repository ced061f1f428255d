// Puts the cache between a pass manager and its passes.

#include "Instrumentation.h"

using namespace mlir;
using namespace mlir::baton;

/// Changes whenever entries or snapshots are written differently.
constexpr StringLiteral kFormat = "baton pass cache 2";
/// Small programs get keys for single functions whatever their passes cost.
constexpr double kFirstAllowanceSeconds = 0.02;

static StringRef findReasonToBypass(Operation *root, bool remarksAreOff) {
  if (!knowsAdaptors())
    return "this MLIR lays out nested pipelines in a way that the cache does "
           "not know";
  if (root->getContext()->hasActionHandler())
    return "the context already has an action handler";
  if (root->getContext()->getRemarkEngine() && !remarksAreOff)
    return "optimisation remarks are on";
  if (root->getParentOp())
    return "the pipeline runs on an op inside another";
  if (PassContext::isOpenInside(root))
    return "an op inside has a pass context of its own";
  return fingerprintSharedCode() ? "" : "a library cannot be identified";
}

void CacheInstrumentation::identifyPasses() {
  plan->identify(ids, run->shape, pm.getContext(),
                 [&](StringRef name) { return run->isObserved(name); });
}

void CacheInstrumentation::beginRun(Operation *op) {
  root = op;
  if (shape)
    context.emplace(op, shape);
  plan.emplace(pm);
  bypass =
      cache.store ? findReasonToBypass(op, cache.options.remarksAreOff) : "";
  Store *store = cache.store && bypass.empty() ? &*cache.store : nullptr;
  run = std::make_unique<Run>(cache.options, store, PassContext::getShape(op));
  run->allowance = kFirstAllowanceSeconds;
  for (const Step *step : plan->getLeaves())
    run->statistics.emplace_back().name = getPassName(*step->pass);
  if (store) {
    circumstances.sharedCode = *fingerprintSharedCode();
    circumstances.settings =
        Hasher()
            .add(cache.options.settings)
            .add(op->getContext()->allowsUnregisteredDialects())
            .finish();
    run->environment = Hasher()
                           .add(kFormat)
                           .add(circumstances.sharedCode)
                           .add(circumstances.settings)
                           .finish();
    identifyPasses();
  }
  ownsHandler = !op->getContext()->hasActionHandler();
  if (ownsHandler)
    op->getContext()->registerActionHandler(
        [this](function_ref<void()> transform, const tracing::Action &action) {
          if (const auto *execution = dyn_cast<PassExecutionAction>(&action))
            execute(*execution, transform);
          else
            transform();
        });
}

void CacheInstrumentation::runBeforePass(Pass *, Operation *op) {
  if (!run)
    beginRun(op);
}

Frame *CacheInstrumentation::findFrame(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto found = frames.find(op); found != frames.end())
      return found->second.get();
  return nullptr;
}

void CacheInstrumentation::addInnerPass(Pass &pass, Operation *op) {
  // Its arguments come from the pass that runs it, whose key covers them.
  PassIdentity identity = PassIdentity::of(pass, "", run->shape);
  std::scoped_lock lock(run->mutex);
  if (Frame *frame = findFrame(op))
    return frame->addInnerPass(getPassName(pass), identity);
  // Any of them may have made this op.
  for (auto &entry : frames)
    entry.second->addInnerPass(getPassName(pass), identity);
}

void CacheInstrumentation::execute(const PassExecutionAction &action,
                                   function_ref<void()> transform) {
  auto &pass = const_cast<Pass &>(action.getPass());
  Operation *op = action.getOp();
  const Step *step = plan->find(pass);
  if (!step) {
    if (run->store && !isAdaptor(pass))
      addInnerPass(pass, op);
    return transform();
  }
  Frame *frame = nullptr;
  {
    std::scoped_lock lock(run->mutex);
    frame = findFrame(op);
  }
  if (step->position == 0) {
    auto made = std::make_unique<Frame>(*run, op, frame);
    std::scoped_lock lock(run->mutex);
    frame = (frames[op] = std::move(made)).get();
  }
  frame->execute(*step, pass, transform);
}

void CacheInstrumentation::finishStep(Pass &pass, Operation *op, bool passed) {
  const Step *step = plan->find(pass);
  if (!step)
    return;
  bool isLast = !passed || step->position + 1 == step->sequence->size();
  Frame *frame = nullptr;
  {
    std::scoped_lock lock(run->mutex);
    if (auto found = frames.find(op); found != frames.end())
      frame = found->second.get();
  }
  if (!frame && !step->isAdaptor())
    ++run->statistics[step->firstLeaf].misses;
  if (frame && passed)
    frame->accept();
  if (frame && isLast) {
    frame->end();
    circumstances.input = frame->getInput();
    std::scoped_lock lock(run->mutex);
    frames.erase(op);
  }
  if (op != root)
    return;
  if (isLast)
    endRun();
  // It may have written or loaded what a later pass reads.
  else if (run->store && step->alwaysRuns)
    identifyPasses();
}

void CacheInstrumentation::runAfterPass(Pass *pass, Operation *op) {
  finishStep(*pass, op, /*passed=*/true);
}

void CacheInstrumentation::runAfterPassFailed(Pass *pass, Operation *op) {
  finishStep(*pass, op, /*passed=*/false);
}

void CacheInstrumentation::endRun() {
  if (ownsHandler)
    pm.getContext()->registerActionHandler(nullptr);
  if (run->store)
    explainMisses(*run->store, label, circumstances, *plan, run->statistics);
  else
    for (PassStatistics &pass : run->statistics)
      pass.reason = bypass.empty() ? "the cache is off" : bypass;
  {
    std::scoped_lock lock(cache.mutex);
    llvm::append_range(cache.statistics, run->statistics);
  }
  run.reset();
  plan.reset();
  context.reset();
}
