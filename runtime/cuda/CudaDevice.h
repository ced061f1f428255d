// An NVIDIA GPU as a rank's accelerator.

#ifndef BATON_RUNTIME_CUDA_CUDADEVICE_H
#define BATON_RUNTIME_CUDA_CUDADEVICE_H

#include "core/Plugins.h"
#include "cuda/Memory.h"
#include "cuda/StagingRing.h"

namespace baton::cuda {

class CudaDevice final : public Accelerator {
public:
  explicit CudaDevice(const AcceleratorSetup &setup);
  CudaDevice(const CudaDevice &) = delete;
  CudaDevice &operator=(const CudaDevice &) = delete;
  ~CudaDevice() override;

  Allocator &getMemory() override { return memory; }
  Allocator &getPinnedMemory() override { return pinned; }
  void setPhase(Phase phase) override;
  void setTrace(Trace *next) override;

  void launch(size_t kernel, std::span<const int64_t> arguments,
              int64_t threads, const Trace::Span &label) override;
  void multiply(const BatonGemm &gemm, const Trace::Span &label) override;
  void flush() override { queue.flush(); }

  Fence upload(std::byte *destination, const std::byte *source, size_t bytes,
               int64_t microbatch) override;
  Fence download(std::byte *destination, const std::byte *source, size_t bytes,
                 int64_t microbatch) override;
  void computeAfter(const Fence &fence) override;
  void wait(const Fence &fence) override;
  void finish() override;
  std::unique_ptr<Transport> connect(Transport &host) override;

  const AcceleratorSetup &getSetup() const { return setup; }
  Context &getContext() { return context; }
  /// The point after all compute so far.
  SharedMarker markCompute() { return queue.mark(); }
  /// Throws if a kernel's check has failed.
  void checkKernels() const;
  bool isStaging() const { return ring.isBusy(); }
  /// While the host waits for the device, it also watches this transport.
  void watch(Transport *transport) { watched = transport; }

private:
  struct TimedSpan {
    Trace::Span label;
    SharedMarker begin;
    SharedMarker end;
  };

  void timeCompute(const Trace::Span &label, auto work);
  SharedMarker copy(const Stream &stream, int64_t microbatch, auto start);

  AcceleratorSetup setup;
  Context context;
  /// Optional so that they can end first, which shows whether freeing is safe.
  std::optional<Stream> compute{context}, uploads{context}, downloads{context};
  ComputeQueue queue{context, *compute, setup.artefact};
  DeviceMemory memory{context, queue};
  PinnedMemory pinned{context, queue};
  StagingRing ring{context};
  Transport *watched = nullptr;
  Trace *trace = nullptr;
  std::vector<TimedSpan> spans;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_CUDA_CUDADEVICE_H
