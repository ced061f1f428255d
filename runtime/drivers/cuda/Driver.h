// Owners for the CUDA driver's context, streams and events.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_DRIVER_H
#define BATON_RUNTIME_DRIVERS_CUDA_DRIVER_H

#include "common/Recycler.h"
#include "hal/Accelerator.h"
#include "hal/Runs.h"

#include <array>
#include <cuda.h>
#include <functional>
#include <mutex>

namespace baton::cuda {

/// Throws an Error that says what could not be done.
void check(CUresult result, std::string_view action);

/// Says how much memory the current GPU has, and how to need less.
std::string describeShortage();

inline CUdeviceptr toAddress(const void *data) {
  return reinterpret_cast<CUdeviceptr>(data);
}

/// Copies `rows` runs of `bytes` on the device, which lie a pitch apart.
void copyRows(void *to, size_t toPitch, const void *from, size_t fromPitch,
              size_t bytes, size_t rows, CUstream stream,
              CUmemorytype toKind = CU_MEMORYTYPE_DEVICE);
/// Copies the runs of a tensor that is not dense next to each other.
void gather(const Runs &tensor, std::byte *to, CUmemorytype toKind,
            CUstream stream);

class Marker;
using SharedMarker = std::shared_ptr<const Marker>;

/// One rank's hold on a GPU's primary context, which cuBLASLt and NCCL use too.
class Context {
public:
  /// Takes the GPU for a rank with this index among its host's, and makes it
  /// current. Throws unless the host has `leastCount` of them.
  explicit Context(int localRank, int leastCount = 1);
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context();

  void makeCurrent() const noexcept { cuCtxSetCurrent(context); }
  int getOrdinal() const { return ordinal; }
  /// Equal for two ranks only if they have the same GPU.
  std::string getIdentity() const;
  /// Like "GPU 0, NVIDIA A100 (sm_80)".
  std::string describe() const;
  /// Like 80, for sm_80.
  int getArchitecture() const;

  /// The point after the work that is on `stream`.
  SharedMarker mark(CUstream stream, bool timed);
  /// For what comes and goes with each transfer.
  Recycler &getRecycler() { return recycler; }

  /// Work that will never end would make freeing anything hang, so from now on
  /// nothing is freed.
  void abandon() { abandoned = true; }
  bool isAbandoned() const { return abandoned; }

  /// An owner that calls `destroy` in this context, which must outlive it.
  template <typename Handle, typename Destroy>
  std::shared_ptr<Handle> own(Handle *handle, Destroy destroy) {
    return {handle, [this, destroy](Handle *owned) {
              if (abandoned)
                return;
              makeCurrent();
              destroy(owned);
            }};
  }

private:
  friend class Marker;
  friend class Stream;

  int ordinal = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
  std::atomic<bool> abandoned = false;
  Recycler recycler;
  /// While markers are timed: one whose time on the host's clock is known.
  SharedMarker origin;
  Clock::time_point originTime;
  /// A rank that shares the process may be the last to hold a marker.
  std::mutex mutex;
  /// Without timing, and with.
  std::array<std::vector<CUevent>, 2> spareEvents;
};

/// An event that has been recorded once, and is never recorded again while
/// anyone can wait for it.
class Marker final : public Event {
public:
  Marker(Context &context, CUstream stream, bool timed);
  Marker(const Marker &) = delete;
  Marker &operator=(const Marker &) = delete;
  ~Marker() override;

  bool isComplete() const override;
  /// When the device passed it if it is timed, and else now. It is complete.
  Clock::time_point getTime() const;
  CUevent get() const { return event; }

private:
  void recycle();

  Context &context;
  CUevent event = nullptr;
  bool timed;
  SharedMarker origin;
  Clock::time_point originTime;
};

class Stream {
public:
  /// An urgent stream's kernels get the next cores that come free.
  explicit Stream(Context &context, bool urgent = false);
  Stream(const Stream &) = delete;
  Stream &operator=(const Stream &) = delete;
  /// Abandons the context if the stream's work does not end soon.
  ~Stream();

  CUstream get() const { return stream; }
  SharedMarker mark() const;
  void waitFor(const Fence &fence) const;
  /// Returns false, and abandons the context, if its work outlasts `deadline`.
  bool drain(Clock::time_point deadline) const;
  /// Starts or stops the timing of the context's markers. The stream is idle.
  void setTiming(bool enabled) const;

private:
  Context &context;
  CUstream stream = nullptr;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_DRIVER_H
