// Pinned memory that copies to and from pageable memory pass through.

#include "drivers/cuda/StagingRing.h"
#include "drivers/cuda/Memory.h"

#include <algorithm>

using namespace baton;
using namespace baton::cuda;

constexpr size_t kRingBytes = 4 * StagingRing::kMaxPieceBytes;
constexpr size_t kAlignment = 256;

StagingRing::StagingRing(Context &context)
    : memory(allocatePinned(context, kRingBytes)),
      pieces(&context.getRecycler()) {}

size_t StagingRing::findRoom(size_t bytes,
                             const std::function<void(const Fence &)> &wait) {
  while (!pieces.empty() && pieces.front().copied->isComplete())
    pieces.pop_front();
  size_t begin = pieces.empty() || head + bytes > kRingBytes ? 0 : head;
  head = begin + (bytes + kAlignment - 1) / kAlignment * kAlignment;
  while (std::ranges::any_of(pieces, [&](const Piece &piece) {
    return piece.begin < head && begin < piece.end;
  })) {
    wait(pieces.front().copied);
    pieces.pop_front();
  }
  return begin;
}
