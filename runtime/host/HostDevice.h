// This machine's CPUs as a device.

#ifndef BATON_RUNTIME_HOST_HOSTDEVICE_H
#define BATON_RUNTIME_HOST_HOSTDEVICE_H

#include "core/Device.h"
#include "host/ThreadPool.h"

namespace baton {

class HostDevice final : public Device {
public:
  explicit HostDevice(unsigned threads) : pool(threads) {}

  std::byte *allocate(size_t bytes) override;
  void deallocate(std::byte *data) override;
  int32_t launch(BatonKernel kernel, const int64_t *arguments, int64_t tasks,
                 int64_t work) override;

private:
  ThreadPool pool;
};

} // namespace baton

#endif // BATON_RUNTIME_HOST_HOSTDEVICE_H
