/* The kernel that the artefact "linked" holds. */

#include "baton/runtime/external.h"

const char *negate(const BatonExternalCall *call) {
  const float *from = call->inputs[0].data;
  float *to = call->outputs[0].data;
  for (int64_t i = 0; i < call->inputs[0].shape[0] * 8; ++i)
    to[i] = -from[i];
  return 0;
}
