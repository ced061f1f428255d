/* The toy's own kernel. */

#include "kernels.h"

#include <math.h>

const char *toy_erf(const BatonExternalCall *call) {
  const DLTensor *in = call->inputs, *out = call->outputs;
  /* A kernel for a GPU would be launched on call->stream. */
  if (in->device.device_type != kDLCPU)
    return "it runs only on the host";
  for (int64_t i = 0; i < in->shape[0] * in->shape[1]; ++i)
    ((float *)out->data)[i] = erff(((const float *)in->data)[i]);
  return NULL;
}
