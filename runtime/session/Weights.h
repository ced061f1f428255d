// Loads a stage's weights and state, and fetches those that are streamed.

#ifndef BATON_RUNTIME_SESSION_WEIGHTS_H
#define BATON_RUNTIME_SESSION_WEIGHTS_H

#include "exec/Rank.h"
#include "io/Safetensors.h"
#include "session/Artefact.h"

namespace baton {

/// The weights that a rank holds for its session's entries, by what they are.
using SharedWeights = std::map<std::string, std::weak_ptr<const Argument>>;

/// One entry's weights on one rank. Destroy it before the rank, and before any
/// that was made earlier with the same `shared`.
class Weights final : public WeightWindow {
public:
  /// Binds each argument of the rank that is not an input. `params` may be null
  /// if its stage has no `baton.param`.
  Weights(const Artefact &artefact, Rank &borrower, Checkpoint *params,
          SharedWeights &shared);

  void use(size_t group, const Trace::Span &label) override;
  /// Throws if a file that a run reads has been written to.
  void checkFiles() const;
  /// Gives the state its first value.
  void resetState();
  /// Forgets its weights. Returns false while another entry still uses some.
  bool retire();
  /// After a failure, which may have cut a fetch short.
  void forgetFetches() { slots.assign(slots.size(), {}); }

private:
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

  void checkEveryFile() const;
  Checkpoint &getCheckpoint(const Port &port);
  /// Its type in the file, and where `rows` of the port are in it.
  std::pair<TensorType, std::optional<RowRange>>
  locate(const Port &port, std::optional<RowRange> rows) const;
  Tensor load(const Port &port, std::optional<RowRange> rows = {});
  void copyInPieces(const Port &port, std::byte *destination);
  void prepare(const Port &port,
               const std::function<std::byte *(const TensorType &)> &place);
  /// Equal for two ports only if they hold the same. Empty if that is unknown.
  std::string identify(const Port &port) const;
  void loadResident(const Port &port, Argument &weight);
  void initialize(const Port &state, std::byte *place);
  void loadStreamed(size_t argument);
  void releaseFiles();
  /// The weights in files that `port` is made of.
  std::span<const Port> getSources(const Port &port) const;
  void fetchOnHost(size_t group);
  void startUpload(size_t group, int64_t microbatch);

  const Artefact &artefact;
  RankServices &rank;
  const std::vector<Port> &ports;
  std::span<Argument> arguments;
  Checkpoint *params;
  std::optional<Checkpoint> inlineWeights;
  std::vector<std::shared_ptr<const Argument>> residents;
  std::vector<std::weak_ptr<const Argument>> made;
  /// Whether a run reads a weight where it is mapped.
  bool readsFiles = false;
  std::vector<std::vector<Streamed>> groups;
  Buffer window{};
  std::vector<Slot> slots;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_WEIGHTS_H
