/* How the runtime's C functions take a tensor. */

#ifndef BATON_RUNTIME_VIEW_H
#define BATON_RUNTIME_VIEW_H

#include <stddef.h>
#include <stdint.h>

/* A tensor in memory that someone else owns, on the host or on a GPU. */
typedef struct {
  void *data;
  size_t elementBytes;
  size_t rank;
  const int64_t *sizes;
  /* In elements; null if it is dense and row-major. */
  const int64_t *strides;
} BatonView;

#endif /* BATON_RUNTIME_VIEW_H */
