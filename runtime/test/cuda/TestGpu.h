// A simulated GPU as a caller of the public interface has it.

#ifndef BATON_RUNTIME_TEST_CUDA_TESTGPU_H
#define BATON_RUNTIME_TEST_CUDA_TESTGPU_H

#include <bit>
#include <cuda.h>
#include <numeric>

namespace doubles {

constexpr size_t kCount = 12;
constexpr size_t kBytes = kCount * sizeof(int);

struct Gpu {
  explicit Gpu(int ordinal) {
    CUcontext context = nullptr;
    cuDevicePrimaryCtxRetain(&context, ordinal);
    cuCtxSetCurrent(context);
    cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0);
    cuMemAlloc(&memory, 4 * kBytes);
    cuMemHostAlloc(reinterpret_cast<void **>(&pinned), 4 * kBytes, 0);
    std::iota(pinned, pinned + kCount, 0);
  }
  int *getDevice() const { return std::bit_cast<int *>(memory); }

  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  int *pinned = nullptr;
};

} // namespace doubles

#endif // BATON_RUNTIME_TEST_CUDA_TESTGPU_H
