/* Your own kernels, which a program calls as functions that it only declares.
 */

#ifndef BATON_RUNTIME_EXTERNAL_H
#define BATON_RUNTIME_EXTERNAL_H

/* The package has a copy, for those who have none of their own. */
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "dlpack/dlpack.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The tensors are dense, row-major and on the rank's device. A scalar has rank
 * 0. Fields may be added at the end. */
typedef struct {
  /* A CUstream, on which the function queues its work and returns. Null on the
   * host, where it returns once the work is done. */
  void *stream;
  const DLTensor *inputs;
  size_t inputCount;
  /* The function writes every element of these, and nothing else. */
  const DLTensor *outputs;
  size_t outputCount;
  /* What it was registered with; null if it was linked. */
  void *context;
} BatonExternalCall;

/* Returns null, or a message that outlives the call and ends the run. Several
 * ranks' threads may call it at once. */
typedef const char *(*BatonExternalFunction)(const BatonExternalCall *call);

typedef struct {
  const char *name;
  BatonExternalFunction function;
  void *context;
} BatonExternal;

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_EXTERNAL_H */
