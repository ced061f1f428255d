// Reuses device memory, so that a steady run allocates none.

#ifndef BATON_RUNTIME_EXEC_BUFFERPOOL_H
#define BATON_RUNTIME_EXEC_BUFFERPOOL_H

#include "common/Error.h"
#include "common/Recycler.h"
#include "hal/Allocator.h"

#include <memory>
#include <optional>
#include <set>

namespace baton {

struct OutOfMemory : Error {
  using Error::Error;
};

/// Counts the memory that several pools hold, and what lies beside them.
struct MemoryMeter {
  std::optional<size_t> budget;
  size_t heldBytes = 0;
  size_t peakBytes = 0;
};

/// Not thread-safe. It must outlive its buffers.
///
/// Of the idle buffers that fit, it gives the oldest. So equal runs get equal
/// addresses, and replay their graphs, whatever other runs have added since.
class BufferPool {
public:
  struct Return {
    BufferPool *pool;
    size_t capacity;
    /// Counts up in the order of allocation.
    uint64_t number;
    void operator()(std::byte *data) const {
      pool->recycle({capacity, number, data});
    }
  };
  using Buffer = std::unique_ptr<std::byte, Return>;

  BufferPool(Allocator &allocator, MemoryMeter &meter)
      : allocator(allocator), meter(meter) {}
  BufferPool(const BufferPool &) = delete;
  BufferPool &operator=(const BufferPool &) = delete;
  ~BufferPool() { giveUp(); }

  Buffer acquire(size_t bytes);
  /// For what lasts beyond a run, and so must not take a buffer that runs use.
  Buffer acquireNew(size_t bytes);
  /// Replaces `buffer`, without its contents, if it is smaller than `bytes`.
  void reserve(Buffer &buffer, size_t bytes);
  /// Frees the memory that is neither in use nor kept.
  void trim();

  /// Until `keep`, new buffers beside kept ones are rounded up to powers of
  /// two, so that any number of shapes need only a few sizes.
  void beginRehearsal() { roundsUp = isKeeping() && !meter.budget; }
  /// Keeps all its buffers, for the graphs that have their addresses.
  void keep();
  /// False once a budget, or `giveUp`, has made it free kept ones.
  bool isKeeping() const { return firstLoose > 0; }
  /// Frees the memory that is not in use, kept or not.
  void giveUp();

  /// Counts memory that is not the pool's. Throws if the budget has no room.
  void charge(size_t bytes);
  void refund(size_t bytes) { meter.heldBytes -= bytes; }

private:
  struct Block {
    size_t capacity;
    uint64_t number = 0;
    std::byte *data = nullptr;
    auto operator<=>(const Block &) const = default;
  };

  void makeRoom(size_t bytes);
  void recycle(const Block &block);

  Allocator &allocator;
  MemoryMeter &meter;
  Recycler recycler;
  std::pmr::set<Block> idle{&recycler};
  size_t idleBytes = 0;
  /// Those of them that are not kept.
  size_t looseBytes = 0;
  size_t heldBytes = 0;
  uint64_t nextNumber = 1;
  /// Buffers with a lower number are kept.
  uint64_t firstLoose = 0;
  bool roundsUp = false;
};

using Buffer = BufferPool::Buffer;

} // namespace baton

#endif // BATON_RUNTIME_EXEC_BUFFERPOOL_H
