// Reuses device memory, so that a steady run allocates none.

#include "exec/BufferPool.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>
#include <utility>

using namespace baton;

constexpr size_t kSmallestBuffer = 64;
constexpr size_t kIdleAllowance = size_t{64} << 20;

Buffer BufferPool::acquire(size_t bytes) {
  bytes = std::max(bytes, kSmallestBuffer);
  auto oldest = idle.end();
  // A budget counts on no buffer being larger than was asked for.
  for (auto fit = idle.lower_bound({bytes});
       fit != idle.end() && fit->capacity / (meter.budget ? 1 : 2) <= bytes;
       fit = idle.lower_bound({fit->capacity + 1}))
    if (oldest == idle.end() || fit->number < oldest->number)
      oldest = fit;
  if (oldest == idle.end())
    return acquireNew(roundsUp && bytes <= SIZE_MAX / 2 ? std::bit_ceil(bytes)
                                                        : bytes);
  auto [capacity, number, data] = *oldest;
  idle.erase(oldest);
  idleBytes -= capacity;
  looseBytes -= number >= firstLoose ? capacity : 0;
  return Buffer(data, {this, capacity, number});
}

Buffer BufferPool::acquireNew(size_t bytes) {
  bytes = std::max(bytes, kSmallestBuffer);
  // A tensor that grows in a loop leaves buffers that will never fit again.
  if (looseBytes > std::max(heldBytes - idleBytes, kIdleAllowance))
    trim();
  makeRoom(bytes);
  std::byte *data = allocator.allocate(bytes);
  if (!data)
    throw OutOfMemory(Status::RunFailure, "out of memory: cannot allocate ",
                      bytes, " bytes beside the ", heldBytes, " in use; ",
                      allocator.describeShortage());
  charge(bytes);
  heldBytes += bytes;
  return Buffer(data, {this, bytes, nextNumber++});
}

void BufferPool::makeRoom(size_t bytes) {
  auto isOver = [&] {
    return meter.budget && meter.heldBytes + bytes > *meter.budget;
  };
  if (isOver())
    giveUp();
  if (isOver())
    throw Error(Status::RunFailure, "these inputs need at least ",
                meter.heldBytes + bytes, " bytes, but the memory budget is ",
                *meter.budget,
                "; compile with a larger budget, more micro-batches, or "
                "--specialize for this batch, or with fixed sizes, since the "
                "budget is planned as if each ? were 32");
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

void BufferPool::recycle(const Block &block) {
  idle.insert(block);
  idleBytes += block.capacity;
  looseBytes += block.number >= firstLoose ? block.capacity : 0;
}

void BufferPool::trim() {
  std::erase_if(idle, [&](const Block &block) {
    if (block.number >= firstLoose)
      allocator.deallocate(block.data);
    return block.number >= firstLoose;
  });
  refund(looseBytes);
  heldBytes -= looseBytes;
  idleBytes -= std::exchange(looseBytes, 0);
}

void BufferPool::keep() {
  firstLoose = nextNumber;
  looseBytes = 0;
  roundsUp = false;
}

void BufferPool::giveUp() {
  firstLoose = 0;
  looseBytes = idleBytes;
  roundsUp = false;
  trim();
}
