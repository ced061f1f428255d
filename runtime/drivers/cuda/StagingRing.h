// Pinned memory that copies to and from pageable memory pass through.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_STAGINGRING_H
#define BATON_RUNTIME_DRIVERS_CUDA_STAGINGRING_H

#include "drivers/cuda/Driver.h"

#include <deque>

namespace baton::cuda {

class StagingRing {
public:
  /// A quarter of the ring, so that the host fills one piece while the device
  /// reads another.
  static constexpr size_t kMaxPieceBytes = size_t{4} << 20;

  explicit StagingRing(Context &context);

  /// Calls `copy` with room for `bytes`, which stays untouched until the marker
  /// that it returns is complete. Calls `wait` while the ring is full.
  SharedMarker use(size_t bytes, auto copy, auto wait) {
    busy = true;
    size_t begin = findRoom(bytes, std::ref(wait));
    pieces.push_back({begin, head, copy(memory.get() + begin)});
    busy = false;
    return pieces.back().copied;
  }
  /// After a failure, once no copy is left.
  void forget() {
    busy = false;
    pieces.clear();
  }

  /// Whether this is called from within `use`, which cannot be entered again.
  bool isBusy() const { return busy; }

private:
  struct Piece {
    size_t begin;
    size_t end;
    SharedMarker copied;
  };

  size_t findRoom(size_t bytes, const std::function<void(const Fence &)> &wait);

  std::shared_ptr<std::byte> memory;
  size_t head = 0;
  bool busy = false;
  std::pmr::deque<Piece> pieces;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_STAGINGRING_H
