// What an offloader of the C interface needs from a GPU.

#ifndef BATON_RUNTIME_HAL_COPYSTREAM_H
#define BATON_RUNTIME_HAL_COPYSTREAM_H

#include "hal/Accelerator.h"
#include "hal/Runs.h"

namespace baton {

/// Any thread may call it, and keeps its own context. It must outlive its
/// fences and its pinned memory.
class CopyStream {
public:
  virtual ~CopyStream() = default;

  /// Host memory that every GPU can copy to, or null if the driver refuses.
  virtual std::shared_ptr<std::byte> pin(size_t bytes) = 0;
  /// The point after the work that is on the caller's `stream` now.
  virtual Fence mark(void *stream) = 0;
  /// Blocks the host if `destination` is not pinned.
  virtual Fence download(std::byte *destination, const Runs &source,
                         const Fence &after) = 0;
  /// Throws if the GPU has failed.
  virtual bool isComplete(const Fence &fence) = 0;
};

} // namespace baton

/// In the CUDA plugin.
extern "C" baton::CopyStream *batonCreateCopyStream(int gpu);

#endif // BATON_RUNTIME_HAL_COPYSTREAM_H
