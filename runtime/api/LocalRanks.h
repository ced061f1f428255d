// The ranks of a program that this process runs for a caller.

#ifndef BATON_RUNTIME_API_LOCALRANKS_H
#define BATON_RUNTIME_API_LOCALRANKS_H

#include "baton/runtime/program.h"
#include "core/Rank.h"
#include "host/HostDevice.h"

namespace baton {

/// What stays the same when the ranks are made again after a failure.
struct RankSettings {
  std::string weights;
  Clock::duration timeout;
  /// Only its numbers and its allocator are still valid.
  BatonProgramOptions options;
};

using Transports = std::vector<std::unique_ptr<Transport>>;

class LocalRanks {
public:
  /// `transports` are those of all ranks, or only this process's one.
  LocalRanks(const Artefact &artefact, const RankSettings &settings,
             Transports transports);
  LocalRanks(const LocalRanks &) = delete;
  LocalRanks &operator=(const LocalRanks &) = delete;
  ~LocalRanks();

  /// Throws if a rank here cannot use a tensor where it lies.
  void checkPlaces(const std::vector<Tensor> &inputs,
                   const std::vector<std::optional<Tensor>> &targets) const;
  /// Gives the outputs of this process's stages. A failure leaves these ranks
  /// unfit to run again.
  std::vector<std::optional<Tensor>>
  run(const std::vector<Tensor> &inputs,
      const std::vector<std::optional<Tensor>> &targets, void *stream);

  /// Null if the ranks are threads.
  Transport *getCommunicator() const {
    return transports[0]->isOneProcess() ? nullptr : transports[0].get();
  }

private:
  struct Place {
    std::unique_ptr<Allocator> memory;
    std::unique_ptr<Accelerator> gpu;
    std::unique_ptr<Transport> links;
    std::unique_ptr<HostDevice> host;
    std::unique_ptr<Checkpoint> params;
    std::unique_ptr<Rank> rank;
  };

  void forEach(const std::function<void(Transport &, Place &)> &body);
  void load(Transport &transport, Place &place);
  void close();
  bool joins(const Manifest::Port &result) const;
  Tensor join(size_t first, const Manifest::Port &result,
              const std::optional<Tensor> &target) const;

  const Artefact &artefact;
  const Manifest &manifest = artefact.getManifest();
  const RankSettings &settings;
  Transports transports;
  std::vector<Place> places{transports.size()};
  /// The tensors that a GPU's buffers were last sized for.
  std::string rehearsed;
};

} // namespace baton

#endif // BATON_RUNTIME_API_LOCALRANKS_H
