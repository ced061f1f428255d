// Generates tokens: keeps a step in flight for each stage of a decoder.

#ifndef BATON_RUNTIME_GENERATE_GENERATOR_H
#define BATON_RUNTIME_GENERATE_GENERATOR_H

#include "generate/StepInputs.h"
#include "session/Session.h"

namespace baton {

/// It has its entry's session to itself, and one thread at a time calls it.
/// Where the ranks are processes, all make the same calls and get every token.
class Generator {
public:
  /// Each counts on from `clearCounts`.
  struct Counts {
    /// A step is prefill if it has a token of a prompt.
    double prefillSeconds = 0, decodeSeconds = 0;
    int64_t prefillTokens = 0, decodeTokens = 0;
    int64_t steps = 0;
  };

  explicit Generator(Entry &entry);
  Generator(const Generator &) = delete;
  Generator &operator=(const Generator &) = delete;
  ~Generator() { abandon(); }

  /// Returns the request's number, or throws if the prompt is refused.
  uint64_t add(const Prompt &prompt);
  void cancel(uint64_t request) { scheduler->cancel(request); }
  bool isIdle() const { return scheduler->isEmpty() && inFlight == 0; }

  /// Starts what steps it can, and waits for the oldest. Its tokens last until
  /// the next call. If that throws, every request has ended.
  std::span<const NewToken> step();

  const Scheduler &getScheduler() const { return *scheduler; }
  const Counts &getCounts() const { return counts; }
  void clearCounts();
  /// The next so many steps go into these, one for each rank of this process.
  void trace(std::span<Trace> into, int64_t count) {
    traces = into;
    stepsToTrace = count;
  }

private:
  struct Step {
    StepPlan plan;
    StepInputs inputs;
    int64_t tokenCount = 0;
    /// What the sampling rank tells all: a hash of its plan, and the tokens.
    std::vector<int64_t> answer;
    std::function<void(size_t, Rank &)> consume;
    /// Null if the run has ended on the caller's thread.
    Run *run = nullptr;
  };

  bool start(Step &step);
  void sample(Step &step, Rank &rank);
  void finish(Step &step);
  /// Gives the first failure that is not an echo of another, if there is one.
  std::exception_ptr abandon() noexcept;

  Entry &entry;
  const Manifest &manifest;
  int samplingRank = 0;
  std::optional<Scheduler> scheduler;
  /// Only that rank's thread uses it.
  Sampler sampler;
  /// A ring, of which so many from the oldest on are in flight.
  std::vector<Step> steps;
  size_t oldest = 0, inFlight = 0;
  uint64_t lastRequest = 0;
  bool hasFailed = false;
  std::vector<NewToken> tokens;
  Counts counts;
  std::span<Trace> traces;
  int64_t stepsToTrace = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_GENERATE_GENERATOR_H
