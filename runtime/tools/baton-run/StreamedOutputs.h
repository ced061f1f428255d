// Keeps a rank's outputs of successive batches until the last has run.

#ifndef BATON_RUNTIME_TOOLS_STREAMEDOUTPUTS_H
#define BATON_RUNTIME_TOOLS_STREAMEDOUTPUTS_H

#include "exec/Rank.h"

namespace baton {

/// Sending them to rank 0 after each batch would empty the pipeline.
class StreamedOutputs {
public:
  /// Saves the outputs of the batch that `rank` has just run, as the next one.
  void add(const Rank &rank, const Manifest::Function &stage);
  Tensor get(size_t batch, size_t output) const;

private:
  ScratchFile file{ScratchFile::getDefaultDirectory(), "the outputs"};
  std::vector<std::map<size_t, std::pair<TensorType, size_t>>> batches;
  size_t end = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_STREAMEDOUTPUTS_H
