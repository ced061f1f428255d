// What all of a rank's micro-batches share.

#ifndef BATON_RUNTIME_EXEC_RANKSERVICES_H
#define BATON_RUNTIME_EXEC_RANKSERVICES_H

#include "baton/runtime/external.h"
#include "exec/BufferPool.h"
#include "exec/Ring.h"
#include "hal/Accelerator.h"
#include "hal/Device.h"

#include <deque>
#include <unordered_map>

namespace baton {

class Offloader;

/// Fetches the weights that a memory budget keeps out of a rank's memory.
class WeightWindow {
public:
  virtual ~WeightWindow() = default;
  /// Later compute finds this group in the window, until the next call.
  virtual void use(size_t group, const Trace::Span &label) = 0;
};

struct RankServices {
  const Manifest &manifest;
  Device &host;
  /// Null if the host computes.
  Accelerator *accelerator;
  /// Among all ranks.
  int number;
  Clock::duration timeout;
  std::span<const BatonExternal> externals;
  /// Another thread sets this to end the run.
  const std::atomic<bool> &isStopped;

  /// Both are null while the rank is not connected.
  Transport *transport = nullptr;
  std::unique_ptr<Group> hostGroup{};
  Recycler recycler{};
  MemoryMeter meter{manifest.memoryBudget};
  MemoryMeter pinnedMeter{};
  /// The memory that compute works in.
  BufferPool pool{accelerator ? accelerator->getMemory() : host, meter};
  /// The host's, outside the budget, and on a GPU pinned.
  BufferPool pinnedPool{accelerator ? accelerator->getPinnedMemory() : host,
                        pinnedMeter};
  /// For outputs that stay on the GPU without a tensor of the caller's. They
  /// outlast their runs, and are outside the budget too.
  MemoryMeter outputMeter{};
  BufferPool outputPool{accelerator ? accelerator->getMemory() : host,
                        outputMeter};
  /// What one member of a chain has to itself.
  struct Member {
    /// Only with a stream of its own, in whose order it reuses its memory.
    std::optional<BufferPool> pool;
    Buffer arena{};
  };
  std::deque<Member> members{};
  Ring ring{};
  /// Set when a member has failed, so that the others leave at their yields.
  bool chainHasFailed = false;
  /// The GPU's copies of the code's constants.
  std::unordered_map<const void *, Buffer> mirrors{};
  Offloader *offloader = nullptr;
  WeightWindow *weights = nullptr;
  /// Null when the run is not traced.
  Trace *trace = nullptr;
  /// No data moves in a rehearsal.
  bool rehearsing = false;
  /// A transfer that the GPU's compute waits for, and the host has not.
  struct Queued {
    Fence end;
    Trace::Span span;
    const Manifest::Site *waitedAt;
  };
  std::pmr::deque<Queued> queued{&recycler};

  BufferPool &getPool(size_t member) {
    return members[member].pool ? *members[member].pool : pool;
  }
  Group &getGroup() const {
    return accelerator ? accelerator->getGroup() : *hostGroup;
  }

  /// For inputs and outputs.
  BufferPool &getHostPool() { return accelerator ? pinnedPool : pool; }

  /// Where compute finds `bytes` of the host's: there, or in `copy`.
  std::byte *makeVisible(std::byte *data, size_t bytes, Buffer &copy) {
    if (!accelerator)
      return data;
    pool.reserve(copy, bytes);
    accelerator->computeAfter(accelerator->upload(copy.get(), data, bytes, 0));
    return copy.get();
  }
};

/// Thrown when a rehearsal reaches control flow that depends on data.
struct RehearsalEnds {};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_RANKSERVICES_H
