// Generates tokens: keeps a step in flight for each stage of a decoder.

#include "generate/Generator.h"
#include "common/Error.h"

#include <utility>

using namespace baton;

Generator::Generator(Entry &entry)
    : entry(entry), manifest(entry.getManifest()),
      steps(manifest.stages.size()) {
  StepInputs::check(manifest, entry.name);
  scheduler.emplace(*manifest.decoder, std::ssize(steps));
  while (manifest.stages[samplingRank / manifest.width].results.empty())
    samplingRank += manifest.width;
  for (Step &step : steps) {
    step.answer.resize(1 + std::min(manifest.decoder->maxSequences,
                                    manifest.decoder->stepTokens));
    step.consume = [this, &step](size_t, Rank &rank) { sample(step, rank); };
  }
}

uint64_t Generator::add(const Prompt &prompt) {
  scheduler->add(lastRequest + 1, prompt);
  return ++lastRequest;
}

void Generator::clearCounts() {
  counts = {};
  scheduler->sharedTokens = scheduler->peakPages = 0;
}

static int64_t hashPlan(const StepPlan &plan) {
  uint64_t hash = plan.picks.size();
  for (size_t i = 0; i < plan.tokens.size(); ++i)
    hash = mixBits(mixBits(hash, plan.tokens[i]), plan.positions[i]);
  return static_cast<int64_t>(hash);
}

void Generator::sample(Step &step, Rank &rank) {
  if (rank.getServices().number != samplingRank)
    return;
  const Tensor &logits = rank.getOwnResults()[0].whole;
  size_t count = logits.type.shape.back();
  std::span all(reinterpret_cast<const float *>(logits.data.get()),
                logits.type.getElements());
  step.answer[0] = hashPlan(step.plan);
  for (size_t i = 0; i < step.plan.picks.size(); ++i) {
    const StepPlan::Pick &pick = step.plan.picks[i];
    size_t first = step.inputs.locatePick(i) * count;
    if (first + count > all.size())
      throw Error(Status::RunFailure, entry.name,
                  " gave too few logits; compile the model again");
    step.answer[i + 1] =
        sampler.choose(all.subspan(first, count), pick.sampling,
                       step.plan.positions[pick.index]);
  }
}

bool Generator::start(Step &step) {
  if (!scheduler->plan(step.plan))
    return false;
  step.tokenCount = std::ssize(step.plan.tokens);
  step.inputs.layOut(manifest, step.plan);
  Request request{.inputs = step.inputs.getTensors(), .consume = &step.consume};
  if (stepsToTrace-- > 0)
    request.traces = traces;
  // One rank needs no other thread, which would only take turns with this one.
  if (manifest.countRanks() == 1)
    entry.session.run(entry, [&] { return request; });
  else
    step.run = &entry.session.submitAgreed(entry, [&] { return request; });
  return true;
}

void Generator::finish(Step &step) {
  if (step.run) {
    entry.session.waitAndShare(*step.run, samplingRank,
                               std::as_writable_bytes(std::span(step.answer)));
    entry.session.release(*std::exchange(step.run, nullptr));
  }
  if (step.answer[0] != hashPlan(step.plan))
    throw Error(Status::WrongUsage, entry.name,
                ": the ranks have been given different prompts; every rank "
                "must make the same calls");
  for (size_t i = 0; i < step.plan.picks.size(); ++i)
    if (std::optional<NewToken> token =
            scheduler->accept(step.plan.picks[i].request,
                              static_cast<int32_t>(step.answer[i + 1])))
      tokens.push_back(*token);
}

std::span<const NewToken> Generator::step() {
  Clock::time_point begin = Clock::now();
  tokens.clear();
  Step &due = steps[oldest];
  try {
    if (hasFailed)
      entry.session.resetState();
    hasFailed = false;
    while (inFlight < steps.size() &&
           start(steps[(oldest + inFlight) % steps.size()]))
      ++inFlight;
    if (inFlight == 0)
      return {};
    finish(due);
  } catch (...) {
    hasFailed = true;
    std::exception_ptr cause = abandon();
    scheduler.emplace(*manifest.decoder, std::ssize(steps));
    std::rethrow_exception(cause ? cause : std::current_exception());
  }
  oldest = (oldest + 1) % steps.size();
  --inFlight;
  bool isPrefill = due.plan.hasPrompts;
  (isPrefill ? counts.prefillSeconds : counts.decodeSeconds) +=
      std::chrono::duration<double>(Clock::now() - begin).count();
  (isPrefill ? counts.prefillTokens : counts.decodeTokens) += due.tokenCount;
  ++counts.steps;
  return tokens;
}

std::exception_ptr Generator::abandon() noexcept {
  std::exception_ptr cause;
  for (size_t i = 0; i < steps.size(); ++i) {
    Run *run = std::exchange(steps[(oldest + i) % steps.size()].run, nullptr);
    if (!run)
      continue;
    entry.session.release(*run);
    try {
      if (run->getFailure() && !cause)
        std::rethrow_exception(run->getFailure());
    } catch (const PeerFailed &) {
      continue;
    } catch (...) {
      cause = std::current_exception();
    }
  }
  inFlight = 0;
  return cause;
}
