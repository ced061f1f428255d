// One invocation of baton-run, from the model to the results.

#ifndef BATON_RUNTIME_TOOLS_JOB_H
#define BATON_RUNTIME_TOOLS_JOB_H

#include "Forecast.h"
#include "Results.h"
#include "session/Session.h"

namespace baton {

/// How long the other ranks get to end after a failure.
constexpr Clock::duration kGrace = std::chrono::seconds(3);

/// One line, so that other processes' lines cannot come between its parts.
inline std::string describeFailure(std::string_view cause) {
  return "baton-run: error: " + std::string(cause) + "\n";
}

class Job {
public:
  explicit Job(Options options) : options(std::move(options)) {}

  /// With a `launcher` this process is one of its ranks. Otherwise every rank
  /// is a thread of this process.
  void run(Transport *launcher);

private:
  std::filesystem::path compileIfSource();
  void loadArtefact(const std::filesystem::path &path);
  void loadInputs();
  void openAsRank(Transport &launcher);
  void checkAgreement(Transport &launcher) const;
  Entry &startSession(Transport *launcher);
  void measureRuns(Entry &entry, Transport &processes);
  void runBatches(Entry &entry, int64_t repeats, std::span<Trace> traces,
                  bool areLast);

  Options options;
  std::optional<TemporaryArtefact> temporary;
  std::unique_ptr<Artefact> artefact;
  /// The inputs of each batch, as this process has them.
  std::vector<std::vector<Tensor>> batches;
  std::optional<Profile> profile;
  Measurements measurements;
  std::vector<Trace> traces;
  /// What a rank does with its outputs when a run has ended.
  const std::function<void(size_t, Rank &)> leave = [](size_t, Rank &) {};
  const std::function<void(size_t, Rank &)> save = [this](size_t index,
                                                          Rank &rank) {
    measurements.ranks[index].streamed->add(rank, rank.getStage());
  };
  /// Closing a GPU can take long after a failure, so the session outlives the
  /// call of `run`, and the failure is printed first.
  std::optional<Session> session;
  /// A rank in an endless loop never sees that another has failed.
  std::optional<Watchdog> watchdog;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_JOB_H
