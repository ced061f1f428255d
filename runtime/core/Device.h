// What the runtime needs from the thing that computes.

#ifndef BATON_RUNTIME_CORE_DEVICE_H
#define BATON_RUNTIME_CORE_DEVICE_H

#include "baton/runtime/abi.h"

#include <cstddef>
#include <string_view>

namespace baton {

/// One rank's device. Only that rank's thread calls it.
class Device {
public:
  virtual ~Device() = default;

  virtual std::string_view getName() const = 0;
  /// Memory aligned to 64 bytes or more, or null.
  virtual std::byte *allocate(size_t bytes) = 0;
  virtual void deallocate(std::byte *data) = 0;
  /// Runs all of the kernel's tasks, after every earlier launch. Returns the
  /// status of a task that failed, if one did.
  virtual int32_t launch(BatonKernel kernel, const int64_t *arguments,
                         int64_t tasks, int64_t work) = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_DEVICE_H
