/* Mini's kernels, an element at a time, for the host and for a GPU. */

#ifndef MINI_KERNELS_H
#define MINI_KERNELS_H

#include <math.h>

#ifdef __CUDACC__
#define MINI_DEVICE __device__
#else
#define MINI_DEVICE
#endif

enum { MiniDense, MiniRelu, MiniNormalize, MiniAdd };

/* Element `i` of the result. `a` has `inner` columns. */
MINI_DEVICE static inline float miniCompute(int kernel, const float *a,
                                            const float *b, long inner,
                                            long columns, long i) {
  const float *row = a + i / columns * inner;
  float sum = 0;
  if (kernel == MiniAdd)
    return a[i] + b[i];
  for (long k = 0; k < inner; ++k)
    sum += row[k] *
           (kernel == MiniNormalize ? row[k] : b[k * columns + i % columns]);
  if (kernel == MiniNormalize)
    return a[i] / sqrtf(sum / (float)inner + 1e-6f);
  return kernel == MiniRelu && sum < 0 ? 0 : sum;
}

#endif /* MINI_KERNELS_H */
