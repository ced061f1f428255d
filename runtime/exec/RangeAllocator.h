// Shares out one region of memory or of a file, which never grows.

#ifndef BATON_RUNTIME_EXEC_RANGEALLOCATOR_H
#define BATON_RUNTIME_EXEC_RANGEALLOCATOR_H

#include "common/Recycler.h"

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>

namespace baton {

/// Pinning blocks the host and can deadlock a transfer, so a pool is pinned
/// once and handed out in ranges. Any thread may call this. It must outlive its
/// ranges.
class RangeAllocator {
  struct Return {
    size_t offset;
    void operator()(RangeAllocator *owner) const { owner->release(offset); }
  };

public:
  static constexpr size_t kAlignment = 256;

  class Range {
  public:
    explicit operator bool() const { return owner != nullptr; }
    size_t getOffset() const { return owner.get_deleter().offset; }

  private:
    friend RangeAllocator;
    std::unique_ptr<RangeAllocator, Return> owner{nullptr, Return{0}};
  };

  explicit RangeAllocator(size_t capacity) : capacity(capacity) {}

  /// The lowest gap that fits, if there is one. `bytes` is not 0.
  Range tryAcquire(size_t bytes);

  size_t getCapacity() const { return capacity; }
  size_t getUsedBytes() const;
  /// The end of the highest range there has been.
  size_t getPeakBytes() const;

private:
  void release(size_t offset);

  size_t capacity;
  mutable std::mutex mutex;
  Recycler recycler;
  /// Each range's offset and end.
  std::pmr::map<size_t, size_t> blocks{&recycler};
  size_t peak = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_RANGEALLOCATOR_H
