// An artefact's generated kernels, loaded on a GPU.

#include "drivers/cuda/Kernels.h"
#include "common/Error.h"
#include "drivers/cuda/Memory.h"

#include <cstring>

using namespace baton;
using namespace baton::cuda;

Kernels::Kernels(Context &context, const Manifest &manifest,
                 const std::string &ptx)
    : failure(allocatePinned(context, sizeof(int32_t))) {
  clearFailure();
  if (manifest.kernels.empty())
    return;
  CUmodule loaded = nullptr;
  check(cuModuleLoadData(&loaded, ptx.c_str()),
        concat("load kernels for --cuda-arch ", manifest.cudaArch, " on ",
               context.describe()));
  module = context.own(loaded, cuModuleUnload);
  for (const std::string &name : manifest.kernels) {
    check(cuModuleGetFunction(&functions.emplace_back(), loaded, name.c_str()),
          "find the kernel " + name);
    check(cuFuncLoad(functions.back()), "load the kernel " + name);
  }
}

void Kernels::launch(size_t kernel, std::span<const int64_t> arguments,
                     int64_t threads, CUstream stream) {
  int64_t blocks = (threads - 1) / BATON_CUDA_BLOCK_THREADS + 1;
  if (blocks > INT32_MAX)
    throw Error(Status::RunFailure, "an op needs ", threads,
                " threads, more than a GPU can start; use more micro-batches");
  // With unified addressing, the GPU reaches pinned memory at the same address.
  void *failureAddress = failure.get();
  parameters.assign(1, static_cast<void *>(&failureAddress));
  for (const int64_t &word : arguments)
    parameters.push_back(const_cast<int64_t *>(&word));
  check(cuLaunchKernel(functions.at(kernel), blocks, 1, 1,
                       BATON_CUDA_BLOCK_THREADS, 1, 1, 0, stream,
                       parameters.data(), nullptr),
        "launch a kernel");
}

int32_t Kernels::getFailure() const {
  return __atomic_load_n(reinterpret_cast<const int32_t *>(failure.get()),
                         __ATOMIC_RELAXED);
}

void Kernels::clearFailure() { std::memset(failure.get(), 0, sizeof(int32_t)); }
