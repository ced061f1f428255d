// Compiles once as far as buffers, and predicts every other plan from that.

#include "Planner.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/Workload.h"
#include "baton/Codegen/Passes.h"
#include "baton/Distribute/Staging.h"

#include <set>

using namespace mlir;
using namespace mlir::baton;
using ::baton::Plan;
using ::baton::Profile;
using ::baton::Workload;

constexpr int64_t kMaxMicrobatches = 4096;
/// A plan with more micro-batches, members or receives has to win by this much.
constexpr double kLeastGain = 0.005;
/// After a width that is this much slower, wider ones would only send more.
constexpr double kHopelessLoss = 1.5;
/// Only a compile shows whether a plan meets a budget.
constexpr int kMaxBudgetTrials = 6;

namespace {
struct Candidate {
  Plan plan;
  double seconds;
  /// Of the stage that needs the most, beside weights.
  double workingBytes;
};

class Planner {
public:
  Planner(ModuleOp program, const CompileOptions &options,
          const PlanningOptions &planning, const Profile &profile,
          TrialRunner run)
      : program(program), options(options), planning(planning),
        profile(profile), run(run) {}

  CompileOptions choose();
  /// The time of what `choose` has given; infinite if that does not compile.
  double predict(const CompileOptions &chosen);

private:
  CompileOptions apply(const Plan &plan) const;
  std::optional<Workload> compile(const CompileOptions &trial);
  Candidate judge(const Plan &plan) const;
  SmallVector<Candidate> listCandidates() const;
  Plan fitBudget(SmallVector<Candidate> &candidates);

  ModuleOp program;
  const CompileOptions &options;
  const PlanningOptions &planning;
  const Profile &profile;
  TrialRunner run;
  /// The plan that was compiled, and what it does.
  Plan reference;
  Workload workload;
  std::optional<double> seconds;
};
} // namespace

CompileOptions Planner::apply(const Plan &plan) const {
  CompileOptions chosen = options;
  chosen.microbatches = plan.microbatches;
  chosen.scheduling.chain = plan.chain;
  chosen.scheduling.prefetch = static_cast<int>(plan.prefetch);
  return chosen;
}

std::optional<Workload> Planner::compile(const CompileOptions &trial) {
  OwningOpRef<ModuleOp> module = program.clone();
  if (failed(run(*module, [&](OpPassManager &pm) {
        addScheduling(pm, trial);
        buildBufferPipeline(pm, trial.device, trial.targetCpu,
                            trial.weightBits);
      })))
    return std::nullopt;
  return getWorkload(*module);
}

static double countRowsInFlight(const Plan &plan, bool yields) {
  return static_cast<double>(
      llvm::divideCeilSigned(plan.batch, plan.microbatches) *
      (yields ? plan.chain : 1));
}

Candidate Planner::judge(const Plan &plan) const {
  Workload fitted = workload;
  auto budget = static_cast<double>(options.memoryBudget);
  Candidate candidate{plan, 0, 0};
  for (Workload::Stage &stage : fitted.stages) {
    double working = stage.workingBytes * plan.scale *
                     countRowsInFlight(plan, stage.yields || budget > 0) /
                     countRowsInFlight(reference, stage.yields);
    candidate.workingBytes = std::max(candidate.workingBytes, working);
    if (budget == 0)
      continue;
    // A chain shares its fetches by taking turns at each layer.
    stage.fetchBytes =
        std::clamp(stage.fixedBytes + working - budget, 0.0, stage.weightBytes);
    stage.yields = true;
    if (stage.fixedBytes - stage.weightBytes + working > budget)
      candidate.seconds = INFINITY;
  }
  candidate.seconds += ::baton::predict(fitted, plan, profile).seconds;
  return candidate;
}

/// The simplest first.
SmallVector<Candidate> Planner::listCandidates() const {
  // Uneven micro-batches have `?` sizes, whose kernels are a little slower.
  std::set<int64_t> counts;
  int64_t most = std::min(reference.batch, kMaxMicrobatches);
  for (int64_t count = 1, next = 1; count <= most; ++count)
    if (reference.batch % count == 0 || count == next) {
      counts.insert(count);
      next = std::max(next, count + (count + 1) / 2);
    }
  bool mayChain = options.memoryBudget > 0 ||
                  llvm::any_of(workload.stages, [](const Workload::Stage &s) {
                    return s.yields;
                  });
  std::vector<int64_t> chains = {reference.chain};
  if (planning.choosesChain)
    chains = mayChain && reference.overlaps
                 ? std::vector<int64_t>{1, 2, 3, 4, 8}
                 : std::vector<int64_t>{1};
  SmallVector<Candidate> candidates;
  for (int64_t count : counts)
    for (int64_t chain : chains)
      for (int64_t waves : {1, 2, 4}) {
        Plan plan = reference;
        plan.microbatches = count;
        plan.chain = std::min(chain, count);
        if (planning.choosesPrefetch && plan.overlaps)
          plan.prefetch = waves * plan.chain;
        bool isRepeated = (planning.choosesChain && chain > count) ||
                          (waves > 1 && (!planning.choosesPrefetch ||
                                         plan.prefetch >= count));
        if (!isRepeated)
          candidates.push_back(judge(plan));
      }
  return candidates;
}

static const Candidate &findBest(ArrayRef<Candidate> candidates) {
  const Candidate *best = &candidates.front();
  for (const Candidate &candidate : candidates) {
    bool isEven = candidate.plan.batch % candidate.plan.microbatches == 0;
    if (candidate.seconds < best->seconds * (1 - (isEven ? 1 : 6) * kLeastGain))
      best = &candidate;
  }
  return *best;
}

Plan Planner::fitBudget(SmallVector<Candidate> &candidates) {
  // If nothing fits, this one's error states the least budget.
  Plan smallest =
      llvm::min_element(candidates, [](const Candidate &a, const Candidate &b) {
        return a.workingBytes < b.workingBytes;
      })->plan;
  for (int trial = 0; trial < kMaxBudgetTrials && !candidates.empty();
       ++trial) {
    Candidate best = findBest(candidates);
    if (std::isinf(best.seconds))
      break;
    if (compile(apply(best.plan)))
      return best.plan;
    llvm::erase_if(candidates, [&](const Candidate &other) {
      return other.workingBytes > 0.75 * best.workingBytes;
    });
  }
  return smallest;
}

CompileOptions Planner::choose() {
  FailureOr<InputDim> where = failure();
  {
    ScopedDiagnosticHandler silence(program.getContext(), [](Diagnostic &) {});
    where = findBatch(program, options.batch);
  }
  if (failed(where))
    return options;
  int64_t size = getInputTypes(program)[where->input].getDimSize(where->dim);
  reference.batch = static_cast<int64_t>(estimateElements(size));
  if (reference.batch < 2 || !planning.choosesMicrobatches)
    return options;
  reference.microbatches = 2;
  reference.chain = options.scheduling.chain;
  reference.overlaps = options.scheduling.overlap;
  reference.prefetch = !reference.overlaps ? 0
                       : options.scheduling.prefetch < 0
                           ? reference.chain
                           : options.scheduling.prefetch;
  CompileOptions trial = apply(reference);
  trial.memoryBudget = 0;
  std::optional<Workload> compiled = compile(trial);
  // Such as if the program mixes rows.
  if (!compiled)
    return options;
  workload = std::move(*compiled);
  reference.threads =
      profile.shareCores(std::ssize(workload.stages) * workload.width);
  if (ShapedType::isDynamic(size) && !options.specialize.empty()) {
    reference.scale = static_cast<double>(options.specialize.back()) /
                      static_cast<double>(reference.batch);
    reference.batch = options.specialize.back();
  }
  SmallVector<Candidate> candidates = listCandidates();
  if (options.memoryBudget > 0)
    return apply(fitBudget(candidates));
  seconds = findBest(candidates).seconds;
  return apply(findBest(candidates).plan);
}

double Planner::predict(const CompileOptions &chosen) {
  if (seconds)
    return *seconds;
  std::optional<Workload> compiled = compile(chosen);
  if (!compiled)
    return INFINITY;
  int64_t batch = std::max<int64_t>(reference.batch, chosen.microbatches);
  int64_t chain =
      std::min<int64_t>(chosen.scheduling.chain, chosen.microbatches);
  Plan plan{batch,
            chosen.microbatches,
            chain,
            chain,
            chosen.scheduling.overlap,
            profile.shareCores(std::ssize(compiled->stages) * compiled->width)};
  return ::baton::predict(*compiled, plan, profile).seconds;
}

/// The narrowest first.
static SmallVector<CompileOptions, 0>
listMeshes(ModuleOp program, const CompileOptions &options, unsigned ranks) {
  std::optional<int64_t> fixed = getMeshWidth(program);
  if (!fixed && isSplitOverRanks(program))
    fixed = 1;
  bool isStagedByHand =
      llvm::none_of(program.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return function->hasAttr(attr::kEntry);
      });
  SmallVector<CompileOptions, 0> meshes;
  for (unsigned width = 1; width <= ranks && !isStagedByHand; ++width)
    if (ranks % width == 0 && fixed.value_or(width) == width &&
        (options.stages == 0 || options.stages == ranks / width)) {
      meshes.push_back(options);
      meshes.back().stages = ranks / width;
      meshes.back().width = width;
    }
  return meshes;
}

CompileOptions mlir::baton::choosePlan(ModuleOp program, CompileOptions options,
                                       const PlanningOptions &planning,
                                       const Profile &profile,
                                       TrialRunner run) {
  int64_t width = getMeshWidth(program).value_or(1);
  int64_t ranks = std::max<int64_t>(
      planning.ranks, width * std::max<int64_t>(options.stages, 2));
  // The cuts are for the slowest link that any of them may have.
  options.linkCost = profile.flopsPerSecond *
                     static_cast<double>(profile.shareCores(ranks)) /
                     profile.getLink(0, ranks - 1).bytesPerSecond;
  SmallVector<CompileOptions, 0> meshes =
      listMeshes(program, options, planning.ranks);
  if (meshes.size() < 2)
    return Planner(program, meshes.empty() ? options : meshes[0], planning,
                   profile, run)
        .choose();
  CompileOptions best = meshes[0];
  double least = INFINITY;
  for (const CompileOptions &mesh : meshes) {
    Planner planner(program, mesh, planning, profile, run);
    CompileOptions chosen = planner.choose();
    double seconds = planner.predict(chosen);
    if (seconds < least * (1 - kLeastGain))
      std::tie(best, least) = std::pair(chosen, seconds);
    else if (std::isfinite(seconds) && seconds > least * kHopelessLoss)
      break;
  }
  return best;
}
