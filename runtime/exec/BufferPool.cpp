// Reuses device memory, so that a steady run allocates none.

#include "exec/BufferPool.h"
#include "common/Error.h"

#include <algorithm>

using namespace baton;

constexpr size_t kSmallestBuffer = 64;
constexpr size_t kIdleAllowance = size_t{64} << 20;

Buffer BufferPool::acquire(size_t bytes) {
  bytes = std::max(bytes, kSmallestBuffer);
  // A budget counts on no buffer being larger than was asked for.
  if (auto fit = idle.lower_bound({bytes, nullptr});
      fit != idle.end() && fit->first / (meter.budget ? 1 : 2) <= bytes) {
    Buffer buffer(fit->second, {this, fit->first});
    idleBytes -= fit->first;
    idle.erase(fit);
    return buffer;
  }
  // A tensor that grows in a loop leaves buffers that will never fit again.
  if (idleBytes > std::max(heldBytes - idleBytes, kIdleAllowance))
    trim();
  makeRoom(bytes);
  std::byte *data = allocator.allocate(bytes);
  if (!data)
    throw Error(Status::RunFailure, "out of memory: cannot allocate ", bytes,
                " bytes beside the ", heldBytes,
                " in use; try more micro-batches or stages");
  charge(bytes);
  heldBytes += bytes;
  return Buffer(data, {this, bytes});
}

void BufferPool::makeRoom(size_t bytes) {
  auto isOver = [&] {
    return meter.budget && meter.heldBytes + bytes > *meter.budget;
  };
  if (isOver())
    trim();
  if (isOver())
    throw Error(Status::RunFailure, "these inputs need at least ",
                meter.heldBytes + bytes, " bytes, but the memory budget is ",
                *meter.budget,
                "; compile with a larger budget, more micro-batches, or "
                "--specialize for this batch");
}

void BufferPool::charge(size_t bytes) {
  makeRoom(bytes);
  meter.heldBytes += bytes;
  meter.peakBytes = std::max(meter.peakBytes, meter.heldBytes);
}

void BufferPool::reserve(Buffer &buffer, size_t bytes) {
  if (buffer && buffer.get_deleter().capacity >= bytes)
    return;
  buffer.reset();
  buffer = acquire(bytes);
}

void BufferPool::recycle(std::byte *data, size_t capacity) {
  idle.emplace(capacity, data);
  idleBytes += capacity;
}

void BufferPool::trim() {
  for (auto [capacity, data] : idle)
    allocator.deallocate(data);
  idle.clear();
  refund(idleBytes);
  heldBytes -= idleBytes;
  idleBytes = 0;
}
