// Reuses device memory, so that a steady run allocates none.

#ifndef BATON_RUNTIME_EXEC_BUFFERPOOL_H
#define BATON_RUNTIME_EXEC_BUFFERPOOL_H

#include "common/Recycler.h"
#include "hal/Allocator.h"

#include <memory>
#include <optional>
#include <set>

namespace baton {

/// Counts the memory that several pools hold, and what lies beside them.
struct MemoryMeter {
  std::optional<size_t> budget;
  size_t heldBytes = 0;
  size_t peakBytes = 0;
};

/// Not thread-safe. It must outlive its buffers.
class BufferPool {
public:
  struct Return {
    BufferPool *pool;
    size_t capacity;
    void operator()(std::byte *data) const { pool->recycle(data, capacity); }
  };
  using Buffer = std::unique_ptr<std::byte, Return>;

  BufferPool(Allocator &allocator, MemoryMeter &meter)
      : allocator(allocator), meter(meter) {}
  BufferPool(const BufferPool &) = delete;
  BufferPool &operator=(const BufferPool &) = delete;
  ~BufferPool() { trim(); }

  Buffer acquire(size_t bytes);
  /// Replaces `buffer`, without its contents, if it is smaller than `bytes`.
  void reserve(Buffer &buffer, size_t bytes);
  /// Frees the memory that is not in use.
  void trim();

  /// Counts memory that is not the pool's. Throws if the budget has no room.
  void charge(size_t bytes);
  void refund(size_t bytes) { meter.heldBytes -= bytes; }

private:
  void makeRoom(size_t bytes);
  void recycle(std::byte *data, size_t capacity);

  Allocator &allocator;
  MemoryMeter &meter;
  Recycler recycler;
  /// By address too, so that equal runs get equal buffers and replay graphs.
  std::pmr::set<std::pair<size_t, std::byte *>> idle{&recycler};
  size_t idleBytes = 0;
  size_t heldBytes = 0;
};

using Buffer = BufferPool::Buffer;

} // namespace baton

#endif // BATON_RUNTIME_EXEC_BUFFERPOOL_H
