// An artefact's generated kernels, loaded on a GPU.

#include "drivers/cuda/Kernels.h"
#include "common/Error.h"
#include "drivers/cuda/Memory.h"

#include <charconv>
#include <cstring>

using namespace baton;
using namespace baton::cuda;

constexpr int kOldestArchitecture = 80;

static void checkAge(const Context &context, const std::string &wanted) {
  int own = context.getArchitecture();
  int least = 0;
  if (wanted.starts_with("sm_"))
    std::from_chars(wanted.data() + 3, wanted.data() + wanted.size(), least);
  if (own < least)
    throw Error(
        Status::RunFailure, context.describe(),
        ", is too old for a program that was compiled with --cuda-arch ",
        wanted, "; ",
        own < kOldestArchitecture
            ? concat("Baton needs sm_", kOldestArchitecture,
                     " or later, so use a newer GPU or --device host")
            : concat("compile it with --cuda-arch sm_", own));
}

Kernels::Kernels(Context &context, const Manifest &manifest,
                 const std::string &ptx)
    : failure(allocatePinned(context, sizeof(int32_t))) {
  clearFailure();
  checkAge(context, manifest.cudaArch);
  if (manifest.kernels.empty())
    return;
  CUmodule loaded = nullptr;
  CUresult result = cuModuleLoadData(&loaded, ptx.c_str());
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    throw Error(Status::RunFailure,
                "the NVIDIA driver is too old for kernels that were compiled "
                "with --cuda-arch ",
                manifest.cudaArch,
                "; update it, or compile with --cuda-arch sm_",
                kOldestArchitecture);
  check(result, concat("load kernels for --cuda-arch ", manifest.cudaArch,
                       " on ", context.describe()));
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
