// A thread for each element.

#include "kernels.h"

extern "C" __global__ void miniKernel(int kernel, const float *a, const float *b, float *out,
                                      long inner, long columns, long count) {
  long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    out[i] = miniCompute(kernel, a, b, inner, columns, i);
}
