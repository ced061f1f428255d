// Shares out one region of memory or of a file, which never grows.

#include "exec/RangeAllocator.h"
#include "common/Error.h"

#include <algorithm>

using namespace baton;

RangeAllocator::Range RangeAllocator::tryAcquire(size_t bytes) {
  std::lock_guard lock(mutex);
  size_t begin = 0;
  for (auto [offset, end] : blocks) {
    if (offset - begin >= bytes)
      break;
    begin = (end + kAlignment - 1) / kAlignment * kAlignment;
  }
  if (begin > capacity || capacity - begin < bytes)
    return {};
  blocks[begin] = begin + bytes;
  peak = std::max(peak, begin + bytes);
  Range range;
  range.owner = {this, {begin}};
  return range;
}

void RangeAllocator::release(size_t offset) {
  std::lock_guard lock(mutex);
  blocks.erase(offset);
}

size_t RangeAllocator::getUsedBytes() const {
  std::lock_guard lock(mutex);
  size_t bytes = 0;
  for (auto [offset, end] : blocks)
    bytes += end - offset;
  return bytes;
}

size_t RangeAllocator::getPeakBytes() const {
  std::lock_guard lock(mutex);
  return peak;
}
