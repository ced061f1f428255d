// Reuses device memory, so that a steady run allocates none.

#ifndef BATON_RUNTIME_CORE_BUFFERPOOL_H
#define BATON_RUNTIME_CORE_BUFFERPOOL_H

#include "core/Allocator.h"

#include <memory>
#include <set>

namespace baton {

/// Not thread-safe. It must outlive its buffers.
class BufferPool {
public:
  struct Return {
    BufferPool *pool;
    size_t capacity;
    void operator()(std::byte *data) const { pool->recycle(data, capacity); }
  };
  using Buffer = std::unique_ptr<std::byte, Return>;

  explicit BufferPool(Allocator &allocator) : allocator(allocator) {}
  BufferPool(const BufferPool &) = delete;
  BufferPool &operator=(const BufferPool &) = delete;
  ~BufferPool() { trim(); }

  Buffer acquire(size_t bytes);
  /// Replaces `buffer`, without its contents, if it is smaller than `bytes`.
  void reserve(Buffer &buffer, size_t bytes);
  /// Frees the memory that is not in use.
  void trim();
  size_t getPeakBytes() const { return peakBytes; }

private:
  void recycle(std::byte *data, size_t capacity);

  Allocator &allocator;
  /// By address too, so that equal runs get equal buffers and replay graphs.
  std::set<std::pair<size_t, std::byte *>> idle;
  size_t idleBytes = 0;
  size_t heldBytes = 0;
  size_t peakBytes = 0;
};

using Buffer = BufferPool::Buffer;

} // namespace baton

#endif // BATON_RUNTIME_CORE_BUFFERPOOL_H
