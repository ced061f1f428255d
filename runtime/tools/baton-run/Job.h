// One invocation of baton-run, from the model to the results.

#ifndef BATON_RUNTIME_TOOLS_JOB_H
#define BATON_RUNTIME_TOOLS_JOB_H

#include "Compiler.h"
#include "core/Artefact.h"

namespace baton {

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
  void loadInputs();
  void checkAgreement(Transport &transport) const;
  void runRank(Transport &transport);

  Options options;
  std::optional<TemporaryArtefact> temporary;
  CompileStatistics statistics;
  std::unique_ptr<Artefact> artefact;
  std::vector<Tensor> inputs;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_JOB_H
