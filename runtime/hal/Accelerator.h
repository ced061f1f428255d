// What the runtime needs from a GPU.

#ifndef BATON_RUNTIME_HAL_ACCELERATOR_H
#define BATON_RUNTIME_HAL_ACCELERATOR_H

#include "baton/runtime/abi.h"
#include "hal/Allocator.h"
#include "hal/Group.h"
#include "hal/Trace.h"

#include <functional>
#include <span>

namespace baton {

/// One rank's view of a device with its own memory, which the host runs ahead
/// of. Compute runs in order; a copy starts after the compute queued before it,
/// so memory that the host has let go of can be reused at once.
class Accelerator {
public:
  /// Allocating or loading code can block the host behind a transfer that a
  /// peer has yet to start. So a run is rehearsed, and then does neither.
  enum class Phase : uint8_t {
    Loading,
    /// Kernels are skipped, and each library call runs once to load its code.
    Sizing,
    /// Nothing runs; what lies between two flushes is saved for replay.
    Capturing,
    Running
  };

  virtual ~Accelerator() = default;

  /// The GPU's number on its host.
  virtual int getOrdinal() const = 0;
  /// Lets the calling thread, which need not have opened it, use the device.
  virtual void enter() = 0;
  virtual Allocator &getMemory() = 0;
  /// Host memory that copies reach without staging.
  virtual Allocator &getPinnedMemory() = 0;
  virtual void setPhase(Phase phase) = 0;
  /// Drops what earlier rehearsals have saved. This is one's phase Sizing.
  virtual void forgetGraphs() = 0;
  /// Notes memory that the next such run may have elsewhere. Work that uses it
  /// is left out of what is saved, so that all the rest can be replayed.
  virtual void noteMovable(const std::byte *data, size_t bytes) = 0;
  virtual void forgetMovable() = 0;
  /// Where `finish` adds spans with the device's own times, or null.
  virtual void setTrace(Trace *trace) = 0;

  /// Sends later compute to that member's stream, if members have their own.
  virtual void selectStream(size_t member) = 0;

  /// All four may hold the work back until `flush`. `label` is for the trace.
  virtual void launch(size_t kernel, std::span<const int64_t> arguments,
                      int64_t threads, const Trace::Span &label) = 0;
  virtual void multiply(const BatonProduct &product,
                        const Trace::Span &label) = 0;
  /// These two return false, and do nothing, if no library takes the work.
  virtual bool attend(const BatonAttention &attention,
                      const Trace::Span &label) = 0;
  virtual bool convolve(const BatonConvolution &convolution,
                        const Trace::Span &label) = 0;
  virtual void flush() = 0;
  /// Calls `work` with the compute stream, unless this is a rehearsal.
  virtual void enqueue(const std::function<void(void *)> &work,
                       const Trace::Span &label) = 0;
  /// Copies `runs` of `bytes` that lie a pitch apart, in the order of compute.
  virtual void copyRuns(std::byte *to, size_t toPitch, const std::byte *from,
                        size_t fromPitch, size_t bytes, size_t runs) = 0;

  /// The caller may change `source` at once, unless that is pinned memory.
  virtual Fence upload(std::byte *destination, const std::byte *source,
                       size_t bytes, int64_t microbatch) = 0;
  virtual Fence download(std::byte *destination, const std::byte *source,
                         size_t bytes, int64_t microbatch) = 0;
  /// The point after the work that is on a stream of the caller's.
  virtual Fence mark(void *stream) = 0;
  /// Makes later compute wait, on every stream, and not the host.
  virtual void computeAfter(const Fence &fence) = 0;

  /// Both block the host, and throw if a kernel's check has failed.
  virtual void wait(const Fence &fence) = 0;
  virtual void finish() = 0;
  /// After a failure: drops the work that is held back, waits for the rest, and
  /// returns to the phase Loading. Memory keeps its contents.
  virtual void recover() = 0;

  /// A transport whose program messages lie in this device's memory. Every rank
  /// calls this together. Destroy all such transports before any device.
  virtual std::unique_ptr<Transport> connect(Transport &host) = 0;
  /// The stage's, for as long as that transport lives.
  virtual Group &getGroup() = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_ACCELERATOR_H
