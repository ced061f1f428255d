// A strided tensor as runs of contiguous bytes.

#include "hal/Runs.h"

#include <cstring>

using namespace baton;

void Runs::forEach(const std::function<void(ptrdiff_t)> &visit,
                   size_t dims) const {
  if (dims == 0)
    return visit(0);
  auto [size, stride] = outer[dims - 1];
  forEach(
      [&, size = size, stride = stride](ptrdiff_t offset) {
        for (int64_t i = 0; i < size; ++i)
          visit(offset + i * stride);
      },
      dims - 1);
}

void Runs::gather(std::byte *destination) const {
  if (bytes == 0)
    return;
  forEach(
      [&](ptrdiff_t offset) {
        std::memcpy(destination, data + offset, runBytes);
        destination += runBytes;
      },
      outer.size());
}
