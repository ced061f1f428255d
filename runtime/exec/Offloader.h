// Copies a rank's keys to a bounded pool and back, behind its compute.

#ifndef BATON_RUNTIME_EXEC_OFFLOADER_H
#define BATON_RUNTIME_EXEC_OFFLOADER_H

#include "exec/Captures.h"
#include "exec/RangeAllocator.h"
#include "exec/RankServices.h"
#include "exec/Worker.h"

namespace baton {

struct OffloadOptions {
  /// By default 1 GiB, or under a memory budget as much as it takes.
  std::optional<size_t> poolBytes;
  /// Where captures wait for the end of the run, if they are wanted.
  std::optional<std::filesystem::path> captureDirectory;
};

/// A GPU copies on its own streams, to pinned memory. The host copies on a
/// thread, and under a memory budget its pool is a file.
class Offloader {
public:
  /// A tensor in the pool, which has its room for as long as this lives.
  struct Stored {
    std::pmr::vector<int64_t> sizes;
    size_t bytes = 0;
    RangeAllocator::Range range{};
    /// On the host, where the range only counts the bytes.
    Buffer buffer{};
    Fence written{};
  };
  using SharedStored = std::shared_ptr<Stored>;

  struct Copy {
    SharedStored stored;
    Trace::Span span;
    /// The tensor that the host's thread reads or writes.
    const std::byte *source = nullptr;
    std::byte *destination = nullptr;
    /// Still to be written; on a GPU, once its copy is complete.
    std::optional<Captures::Place> capture{};
    Fence onDevice{};
    Worker::Done onHost{};
  };
  using SharedCopy = std::shared_ptr<Copy>;

  Offloader(RankServices &rank, const OffloadOptions &options);

  /// Finds room, waiting for the copies in flight if need be.
  SharedStored reserve(size_t key, std::span<const int64_t> sizes,
                       const Trace::Span &label);
  SharedCopy store(const SharedStored &stored, const std::byte *source,
                   std::optional<Captures::Place> capture,
                   const Trace::Span &label);
  SharedCopy load(const SharedStored &stored, std::byte *destination,
                  const Trace::Span &label);

  /// Later compute sees the copy complete. Only the host's compute blocks.
  void await(const Copy &copy);
  /// Blocks until every copy and capture is complete.
  void drain();

  /// Pins as much as the rehearsal suggests, or if that was cut short, all.
  void pinPool(bool sawEverything);
  /// Notes how much a micro-batch of the rehearsal offloaded.
  void expect(size_t bytes) { expectedBytes = std::max(expectedBytes, bytes); }

  Captures *getCaptures() { return captures ? &*captures : nullptr; }
  size_t getPeakBytes() const { return ranges->getPeakBytes(); }

private:
  size_t getLimit() const;
  SharedCopy makeCopy(SharedStored stored, const Trace::Span &label);
  /// Blocks until the copy is done with the device's memory.
  void finish(const Copy &copy);
  void copyOnHost(Copy &copy);
  void startCapture(Copy &copy);
  void retireOldest();
  void retireComplete();

  RankServices &rank;
  std::optional<size_t> askedBytes;
  size_t expectedBytes = 0;
  std::optional<RangeAllocator> ranges;
  std::shared_ptr<std::byte> memory;
  std::optional<ScratchFile> file;
  std::optional<Captures> captures;
  std::pmr::deque<SharedCopy> pending{&rank.recycler};
  /// Last, so that it stops before what its jobs use is gone.
  Worker worker;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_OFFLOADER_H
