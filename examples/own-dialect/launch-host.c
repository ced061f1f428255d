/* Runs a kernel on the calling thread. */

#include "launch.h"

int miniLaunch(void *stream, int kernel, const DLTensor *a, const DLTensor *b,
               const DLTensor *out) {
  for (long i = 0; i < out->shape[0] * out->shape[1]; ++i)
    ((float *)out->data)[i] =
        miniCompute(kernel, a->data, b->data, a->shape[1], out->shape[1], i);
  return stream == NULL;
}
