// An NVIDIA GPU as a rank's accelerator.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_CUDADEVICE_H
#define BATON_RUNTIME_DRIVERS_CUDA_CUDADEVICE_H

#include "drivers/cuda/Memory.h"
#include "drivers/cuda/StagingRing.h"
#include "hal/Plugins.h"

namespace baton::cuda {

class CudaDevice final : public Accelerator {
public:
  explicit CudaDevice(const AcceleratorSetup &setup);
  CudaDevice(const CudaDevice &) = delete;
  CudaDevice &operator=(const CudaDevice &) = delete;
  ~CudaDevice() override;

  int getOrdinal() const override { return context.getOrdinal(); }
  void enter() override { context.makeCurrent(); }
  Allocator &getMemory() override { return memory; }
  Allocator &getPinnedMemory() override { return pinned; }
  void setPhase(Phase phase) override;
  void forgetGraphs() override;
  void noteMovable(const std::byte *data, size_t bytes) override;
  void forgetMovable() override;
  void setTrace(Trace *next) override;
  void selectStream(size_t member) override;

  void launch(size_t kernel, std::span<const int64_t> arguments,
              int64_t threads, const Trace::Span &label) override;
  void multiply(const BatonProduct &product, const Trace::Span &label) override;
  bool attend(const BatonAttention &attention,
              const Trace::Span &label) override;
  bool convolve(const BatonConvolution &convolution,
                const Trace::Span &label) override;
  void flush() override { queue->flush(); }
  void enqueue(const std::function<void(void *)> &work,
               const Trace::Span &label) override;
  void copyRuns(std::byte *to, size_t toPitch, const std::byte *from,
                size_t fromPitch, size_t bytes, size_t runs) override;

  Fence upload(std::byte *destination, const std::byte *source, size_t bytes,
               int64_t microbatch) override;
  Fence download(std::byte *destination, const std::byte *source, size_t bytes,
                 int64_t microbatch) override;
  Fence mark(void *stream) override;
  void computeAfter(const Fence &fence) override;
  void wait(const Fence &fence) override;
  void finish() override;
  void recover() override;
  std::unique_ptr<Transport> connect(Transport &host) override;
  Group &getGroup() override { return *group; }

  const AcceleratorSetup &getSetup() const { return setup; }
  Context &getContext() { return context; }
  /// The point after all compute so far.
  SharedMarker markCompute() { return queue->mark(); }
  /// Throws if a kernel's check has failed.
  void checkKernels() const;
  bool isStaging() const { return ring.isBusy(); }
  /// While the host waits for the device, it also watches this transport.
  void watch(Transport *transport, Group *stage) {
    watched = transport;
    group = stage;
  }
  /// Moves that transport along, and throws if anything has failed.
  void poll() { watched->poll(); }

private:
  struct TimedSpan {
    Trace::Span label;
    SharedMarker begin;
    SharedMarker end;
  };

  void timeCompute(const Trace::Span &label, auto work);
  bool offer(const auto &work, const Trace::Span &label);
  SharedMarker copy(const Stream &stream, int64_t microbatch, auto start);

  AcceleratorSetup setup;
  Context context;
  /// They end first, which shows whether freeing the rest is safe.
  std::deque<Stream> computes;
  std::optional<Stream> uploads, downloads;
  Kernels kernels{context, setup.manifest, setup.ptx};
  /// One for each compute stream, and the selected one.
  std::deque<ComputeQueue> queues;
  ComputeQueue *queue = nullptr;
  DeviceMemory memory{context, queue, setup.memory};
  PinnedMemory pinned{context, queue};
  StagingRing ring{context};
  Transport *watched = nullptr;
  Group *group = nullptr;
  Trace *trace = nullptr;
  std::vector<TimedSpan> spans;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_CUDADEVICE_H
