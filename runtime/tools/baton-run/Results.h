// Brings what the ranks made to rank 0, which writes it.

#ifndef BATON_RUNTIME_TOOLS_RESULTS_H
#define BATON_RUNTIME_TOOLS_RESULTS_H

#include "Compiler.h"
#include "StreamedOutputs.h"

namespace baton {

struct Measurements {
  CompileStatistics compile;
  int64_t microbatches = 1;
  std::optional<int64_t> variant;
  unsigned threads = 1;
  double loadSeconds = 0;
  std::vector<double> runSeconds;
  std::optional<double> predictedSeconds;
  size_t batches = 1;

  struct OfRank {
    std::optional<StreamedOutputs> streamed;
    /// Its part of the trace.
    std::string traceEvents;
  };
  /// Those of this process.
  std::deque<OfRank> ranks;
};

/// Every rank calls this once it has run.
void deliverResults(const Options &options, const Manifest &manifest,
                    Transport &transport, Rank &rank,
                    const Measurements &measurements,
                    const Measurements::OfRank &own);

/// To standard output. Throws if that fails.
void print(std::string_view text);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_RESULTS_H
