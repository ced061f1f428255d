// One invocation of baton-run, from the model to the results.

#ifndef BATON_RUNTIME_TOOLS_JOB_H
#define BATON_RUNTIME_TOOLS_JOB_H

#include "Forecast.h"
#include "Results.h"
#include "core/Plugins.h"

namespace baton {

/// How long the other ranks get to end after a failure.
constexpr Clock::duration kGrace = std::chrono::seconds(3);

/// One line, so that other processes' lines cannot come between its parts.
inline std::string describeFailure(std::string_view cause) {
  return "baton-run: error: " + std::string(cause) + "\n";
}

/// What a process has in common with its ranks.
class Job {
public:
  explicit Job(Options options) : options(std::move(options)) {}

  /// Runs every rank as a thread of this process.
  void runOnThreads();
  /// Runs this process as one rank.
  void runAsRank(Transport &transport);

private:
  std::filesystem::path compileIfSource();
  void loadArtefact(const std::filesystem::path &path);
  void loadInputs();
  void checkAgreement(Transport &transport) const;
  /// Returns the transport for the program's messages.
  Transport &openGpu(Transport &transport, int localRank);
  void runRank(Transport &host);
  void measureRuns(Transport &transport, Rank &rank,
                   Measurements &measurements);

  Options options;
  std::optional<TemporaryArtefact> temporary;
  CompileStatistics statistics;
  std::unique_ptr<Artefact> artefact;
  /// The whole inputs of each batch.
  std::vector<std::vector<Tensor>> batches;
  std::optional<Profile> profile;
  /// By rank. Closing these can take long after a failure, so they outlive the
  /// rank, and the failure is printed first.
  std::vector<std::unique_ptr<Accelerator>> gpus;
  std::vector<std::unique_ptr<Transport>> gpuTransports;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_JOB_H
