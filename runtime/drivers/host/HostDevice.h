// This machine's CPUs as a device.

#ifndef BATON_RUNTIME_DRIVERS_HOST_HOSTDEVICE_H
#define BATON_RUNTIME_DRIVERS_HOST_HOSTDEVICE_H

#include "drivers/host/ThreadPool.h"
#include "hal/Device.h"

namespace baton {

class HostDevice final : public Device {
public:
  /// `memory` stands in for the C library's, unless it is null.
  explicit HostDevice(unsigned threads, Allocator *memory = nullptr)
      : pool(threads), memory(memory) {}

  std::byte *allocate(size_t bytes) override;
  void deallocate(std::byte *data) override;
  int32_t launch(BatonKernel kernel, const int64_t *arguments, int64_t tasks,
                 int64_t work) override;

private:
  ThreadPool pool;
  Allocator *memory;
};

} // namespace baton

#endif // BATON_RUNTIME_DRIVERS_HOST_HOSTDEVICE_H
