// This machine's CPUs as a device.

#include "drivers/host/HostDevice.h"

#include <algorithm>
#include <cstdlib>
#include <sys/mman.h>

using namespace baton;

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;
/// A few microseconds, against the microsecond that handing it over costs.
constexpr int64_t kMinChunkWork = 400'000;
/// More than one, so that a thread that falls behind does not hold all up.
constexpr int64_t kChunksPerThread = 4;

std::byte *HostDevice::allocate(size_t bytes) {
  if (memory)
    return memory->allocate(bytes);
  // Streaming weights through small pages would spend its time on the TLB.
  bool huge = bytes >= kHugePageBytes;
  void *data = nullptr;
  if (posix_memalign(&data, huge ? kHugePageBytes : kCacheLineBytes, bytes) !=
      0)
    return nullptr;
  if (huge)
    madvise(data, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
  return static_cast<std::byte *>(data);
}

void HostDevice::deallocate(std::byte *data) {
  memory ? memory->deallocate(data) : std::free(data);
}

int32_t HostDevice::launch(BatonKernel kernel, const int64_t *arguments,
                           int64_t tasks, int64_t work) {
  auto threads = static_cast<int64_t>(pool.getThreads());
  int64_t chunks =
      std::min({tasks, work / kMinChunkWork, threads * kChunksPerThread});
  if (threads == 1 || chunks < 2)
    return kernel(arguments, 0, tasks);
  return pool.run(kernel, arguments, tasks,
                  chunks > threads ? chunks - chunks % threads : chunks);
}
