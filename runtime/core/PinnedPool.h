// Shares out one region of host memory, which never grows.

#ifndef BATON_RUNTIME_CORE_PINNEDPOOL_H
#define BATON_RUNTIME_CORE_PINNEDPOOL_H

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

namespace baton {

/// Pinning blocks the host and can deadlock a transfer, so it is done once, by
/// whoever supplies the region. Any thread may call a pool. It must outlive its
/// blocks.
class PinnedPool {
public:
  static constexpr size_t kAlignment = 256;

  struct Return {
    PinnedPool *pool;
    void operator()(std::byte *data) const { pool->release(data); }
  };
  using Block = std::unique_ptr<std::byte, Return>;

  PinnedPool(std::shared_ptr<std::byte> region, size_t capacity)
      : region(std::move(region)), capacity(capacity) {}

  /// The lowest gap that fits, or null. `bytes` is not 0.
  Block tryAcquire(size_t bytes);

  size_t getCapacity() const { return capacity; }
  size_t getUsedBytes() const;
  /// The end of the highest block there has been.
  size_t getPeakBytes() const;

private:
  void release(std::byte *data);

  std::shared_ptr<std::byte> region;
  size_t capacity;
  mutable std::mutex mutex;
  /// Each block's offset and end.
  std::map<size_t, size_t> blocks;
  size_t peak = 0;
};

/// Pageable memory that takes no room until it is written.
std::shared_ptr<std::byte> reserveRegion(size_t bytes);

} // namespace baton

#endif // BATON_RUNTIME_CORE_PINNEDPOOL_H
