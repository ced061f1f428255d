// Loads a stage's weights, and fetches those that are streamed.

#ifndef BATON_RUNTIME_CORE_WEIGHTS_H
#define BATON_RUNTIME_CORE_WEIGHTS_H

#include "core/Artefact.h"
#include "core/Microbatch.h"
#include "core/Safetensors.h"

namespace baton {

class Weights {
public:
  /// Binds each argument of the stage that is not an input. Prepare functions
  /// run as that `member` of the rank. `params` may be null if the stage has no
  /// `baton.param`.
  Weights(const Artefact &artefact, RankServices &rank, Bindings &bindings,
          Checkpoint *params, size_t member);

  /// Later compute finds this group in the window, until the next call.
  void use(size_t group, const Trace::Span &label);

private:
  using Binding = Bindings::Binding;
  using Port = Manifest::Port;

  struct Streamed {
    size_t argument;
    /// For a GPU: the weight as it is to be uploaded.
    Buffer pinned{};
    /// For the host: whether compute reads it where it is mapped.
    bool isInPlace = false;
  };
  struct Slot {
    std::optional<size_t> group;
    Fence arrived;
  };

  Checkpoint &getCheckpoint(const Port &port);
  /// Its type in the file, and where `rows` of the port are in it.
  std::pair<TensorType, std::optional<RowRange>>
  locate(const Port &port, std::optional<RowRange> rows) const;
  Tensor load(const Port &port, std::optional<RowRange> rows = {});
  void copyInPieces(const Port &port, std::byte *destination);
  void prepare(const Port &port,
               const std::function<std::byte *(const TensorType &)> &place);
  void loadResident(size_t argument);
  void loadStreamed(size_t argument);
  void releaseFiles();
  /// The weights in files that `port` is made of.
  std::span<const Port> getSources(const Port &port) const;
  void fetchOnHost(size_t group);
  void startUpload(size_t group, int64_t microbatch);

  const Artefact &artefact;
  RankServices &rank;
  Bindings &bindings;
  Checkpoint *params;
  std::optional<Checkpoint> inlineWeights;
  size_t member;
  Frame frame{rank, member};
  std::vector<std::vector<Streamed>> groups;
  Buffer window{};
  std::vector<Slot> slots;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_WEIGHTS_H
