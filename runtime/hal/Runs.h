// A strided tensor as runs of contiguous bytes.

#ifndef BATON_RUNTIME_HAL_RUNS_H
#define BATON_RUNTIME_HAL_RUNS_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace baton {

struct Runs {
  /// Calls `visit` with the offset of each point of the first `dims` of
  /// `outer`.
  void forEach(const std::function<void(ptrdiff_t)> &visit, size_t dims) const;
  /// Copies the runs, which are in the host's memory, next to each other.
  void gather(std::byte *destination) const;

  std::byte *data = nullptr;
  size_t runBytes = 0;
  size_t bytes = 0;
  /// The sizes, and the strides in bytes, of the dimensions around a run.
  std::vector<std::pair<int64_t, ptrdiff_t>> outer;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_RUNS_H
