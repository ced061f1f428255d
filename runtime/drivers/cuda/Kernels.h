// An artefact's generated kernels, loaded on a GPU.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_KERNELS_H
#define BATON_RUNTIME_DRIVERS_CUDA_KERNELS_H

#include "drivers/cuda/Driver.h"

namespace baton::cuda {

class Kernels {
public:
  /// Compiles the PTX and loads every kernel, so that no launch has to.
  Kernels(Context &context, const Manifest &manifest, const std::string &ptx);

  void launch(size_t kernel, std::span<const int64_t> arguments,
              int64_t threads, CUstream stream);
  /// The status of the first check that has failed so far, or 0.
  int32_t getFailure() const;
  /// No kernel is running.
  void clearFailure();

private:
  std::shared_ptr<CUmod_st> module;
  std::vector<CUfunction> functions;
  /// In pinned memory, so that polling it costs no call.
  std::shared_ptr<std::byte> failure;
  std::vector<void *> parameters;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_KERNELS_H
