/* External functions for the tests. */

#include "baton/runtime/external.h"

#include <math.h>

static int64_t count(const DLTensor *tensor) {
  int64_t elements = 1;
  for (int dim = 0; dim < tensor->ndim; ++dim)
    elements *= tensor->shape[dim];
  return elements;
}

/* x, a scalar -> tanh(x * scalar). Refuses a negative scalar. */
const char *squash(const BatonExternalCall *call) {
  const float *x = call->inputs[0].data, *scale = call->inputs[1].data;
  float *y = call->outputs[0].data;
  if (*scale < 0)
    return "the scale is negative";
  /* Backwards after a first pass, which shows if the output is the input. */
  for (int64_t i = 0; i < count(call->outputs); ++i)
    y[i] = -1;
  for (int64_t i = count(call->outputs); i-- > 0;)
    y[i] = tanhf(x[i] * *scale);
  return NULL;
}

/* A matrix -> the largest of each row, and its column. */
const char *largest(const BatonExternalCall *call) {
  const float *row = call->inputs[0].data;
  float *values = call->outputs[0].data;
  int64_t *places = call->outputs[1].data, columns = call->inputs[0].shape[1];
  for (int64_t i = 0; i < call->inputs[0].shape[0]; ++i, row += columns) {
    places[i] = 0;
    for (int64_t j = 1; j < columns; ++j)
      places[i] = row[j] > row[places[i]] ? j : places[i];
    values[i] = row[places[i]];
  }
  return NULL;
}

/* A tensor -> the number of its elements. */
const char *size(const BatonExternalCall *call) {
  *(int32_t *)call->outputs[0].data = (int32_t)count(call->inputs);
  return NULL;
}
