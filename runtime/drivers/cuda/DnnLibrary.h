// What the CUDA plugin needs from the plugin that links cuDNN.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_DNNLIBRARY_H
#define BATON_RUNTIME_DRIVERS_CUDA_DNNLIBRARY_H

#include "baton/runtime/abi.h"

#include <array>
#include <cuda.h>
#include <memory>

namespace baton::cuda {

/// The addresses of queries, keys, values, out and bias, or those of image,
/// filter and out. The rest are null.
using DnnOperands = std::array<void *, 5>;

/// What a plan assumes of the tensors that it is run on later.
inline int64_t getDnnAlignment(const void *data) {
  uintptr_t bits = reinterpret_cast<uintptr_t>(data) | 16;
  return static_cast<int64_t>(bits & -bits);
}

/// Code for one kind of work with fixed sizes, strides and alignments.
class DnnPlan {
public:
  virtual ~DnnPlan() = default;
  virtual size_t getWorkspaceBytes() const = 0;
  virtual void run(const DnnOperands &operands, void *workspace) const = 0;
};

/// For one stream. It outlives its plans, which outlive the graphs that have
/// captured them.
class DnnLibrary {
public:
  static constexpr size_t kMaxWorkspaceBytes = size_t{256} << 20;

  virtual ~DnnLibrary() = default;
  /// Both may block, and return null if cuDNN has no code for the work.
  virtual std::unique_ptr<DnnPlan> plan(const BatonAttention &work) = 0;
  virtual std::unique_ptr<DnnPlan> plan(const BatonConvolution &work) = 0;
};

} // namespace baton::cuda

/// On the current context.
extern "C" baton::cuda::DnnLibrary *batonOpenCudnn(CUstream stream, bool tf32);

#endif // BATON_RUNTIME_DRIVERS_CUDA_DNNLIBRARY_H
