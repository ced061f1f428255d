// A rank's compute stream, which replays its launches as graphs.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_COMPUTEQUEUE_H
#define BATON_RUNTIME_DRIVERS_CUDA_COMPUTEQUEUE_H

#include "drivers/cuda/Dnn.h"
#include "drivers/cuda/Gemms.h"
#include "drivers/cuda/Kernels.h"

#include <optional>

namespace baton::cuda {

/// Launches are held back until a flush. If a rehearsal saw the same ones, with
/// the same arguments, they then start as one graph.
class ComputeQueue {
public:
  using Phase = Accelerator::Phase;

  ComputeQueue(Context &context, const Stream &stream, Kernels &kernels,
               const AcceleratorSetup &setup);

  void setPhase(Phase next);
  void forgetGraphs();
  void noteMovable(std::span<const std::byte> memory) {
    movable.push_back(memory);
  }
  void forgetMovable() { movable.clear(); }
  bool mayBlock() const { return phase != Phase::Running; }
  bool isRehearsing() const {
    return phase == Phase::Sizing || phase == Phase::Capturing;
  }

  void launch(size_t kernel, std::span<const int64_t> arguments,
              int64_t threads);
  void multiply(const BatonProduct &product);
  /// Both return false, and queue nothing, unless cuDNN takes the work.
  bool offer(const BatonAttention &attention);
  bool offer(const BatonConvolution &convolution);
  void flush();
  /// Drops what has been held back, and returns to the phase Loading.
  void discard();
  /// The point after everything so far.
  SharedMarker mark();

  const Stream &getStream() const { return stream; }

private:
  /// Each launch is its kernel, its threads, a count, and so many words.
  using Segment = std::vector<int64_t>;

  void append(int64_t kernel, int64_t threads, std::span<const int64_t> words);
  bool offer(int64_t kind, const auto &work);
  bool isMovable(int64_t word) const;
  void issue(const Segment &segment);
  void capture(const Segment &segment);

  Context &context;
  const Stream &stream;
  Kernels &kernels;
  /// Only if the program has any, since cuBLASLt is slow to start.
  std::optional<Gemms> gemms;
  Dnn dnn;
  Phase phase = Phase::Loading;
  Segment pending;
  size_t pendingLaunches = 0;
  std::map<Segment, std::shared_ptr<CUgraphExec_st>> graphs;
  size_t keptLaunches = 0;
  std::vector<std::span<const std::byte>> movable;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_COMPUTEQUEUE_H
