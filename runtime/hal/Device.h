// What the runtime needs from the CPUs that a rank runs on.

#ifndef BATON_RUNTIME_HAL_DEVICE_H
#define BATON_RUNTIME_HAL_DEVICE_H

#include "baton/runtime/abi.h"
#include "hal/Allocator.h"

namespace baton {

/// One rank's share of its host. Only that rank's thread calls it.
class Device : public Allocator {
public:
  /// Runs all of the kernel's tasks, after every earlier launch. Returns the
  /// status of a task that failed, if one did.
  virtual int32_t launch(BatonKernel kernel, const int64_t *arguments,
                         int64_t tasks, int64_t work) = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_DEVICE_H
