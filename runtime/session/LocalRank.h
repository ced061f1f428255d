// All that one rank of this process owns, for each of a session's entries.

#ifndef BATON_RUNTIME_SESSION_LOCALRANK_H
#define BATON_RUNTIME_SESSION_LOCALRANK_H

#include "drivers/host/HostDevice.h"
#include "hal/Collectives.h"
#include "session/Settings.h"
#include "session/Weights.h"

namespace baton {

/// All ranks call `load`, `prepare`, `rehearse` and `resetState` together, each
/// on its own thread. The rest is called while no rank of this process works.
class LocalRank {
public:
  /// Past this many, a part forgets all its rehearsals.
  static constexpr size_t kMaxLayouts = 128;

  /// What it has for one entry.
  struct Part {
    std::unique_ptr<Allocator> memory;
    std::unique_ptr<Accelerator> gpu;
    std::unique_ptr<Transport> links;
    std::optional<Rank> rank;
    std::optional<Weights> weights;
    /// The layouts that the GPU is ready for. All ranks have the same.
    std::set<uint64_t> rehearsed;
  };

  /// `index` counts among this process's ranks.
  LocalRank(const SessionSettings &settings, size_t index,
            const std::atomic<bool> &isStopped)
      : settings(settings), index(index), isStopped(isStopped) {}
  LocalRank(const LocalRank &) = delete;
  LocalRank &operator=(const LocalRank &) = delete;
  ~LocalRank() { keepParts(0); }

  void setTransport(Transport &next) { transport = &next; }
  Transport &getTransport() const { return *transport; }
  /// For the steps that all ranks take together.
  Collectives getPeers() const;
  unsigned getThreads() const { return threads; }
  bool usesNccl() const;
  Part &getPart(size_t entry) { return parts[entry]; }

  /// Adds a part, with its devices and its weights.
  void load(const Artefact &artefact);
  /// Readies a part for this thread, and after a failure connects it again.
  Part &prepare(size_t entry);
  /// Readies its GPU for tensors of this layout, unless it is ready.
  void rehearse(Part &part, uint64_t layout,
                const Rank::Tensors &tensors) const;

  void resetState();

  /// A link may hold another rank's events, so all ranks of a process close
  /// theirs before any part ends.
  void abortLinks();
  void closeLinks();
  /// Waits until the GPUs have let go of the tensors of a failed run.
  void recoverGpus();
  /// Forgets what a failed run has left, but no weight. The links are closed.
  void reset();
  void keepParts(size_t count);
  /// Leaves an empty part. Its weights have retired, and its links are closed.
  void clearPart(size_t entry);

private:
  void openGpu(const Artefact &artefact, Part &part);
  void connect(Part &part);

  const SessionSettings &settings;
  size_t index;
  const std::atomic<bool> &isStopped;
  Transport *transport = nullptr;
  unsigned threads = 1;
  std::unique_ptr<Allocator> hostMemory;
  std::optional<HostDevice> host;
  std::optional<Checkpoint> params;
  SharedWeights sharedWeights;
  std::deque<Part> parts;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_LOCALRANK_H
