/* Queues a kernel on a GPU's stream. */

#include "launch.h"

#include <cuda.h>

enum { MostGpus = 64, BlockSize = 128 };

extern const unsigned char miniPtx[];
static CUfunction functions[MostGpus];

/* Loading code may block behind a transfer, so it must not wait for a run. */
__attribute__((constructor)) static void loadKernels(void) {
  int count = 0;
  CUcontext before = NULL, context = NULL;
  if (cuInit(0) || cuDeviceGetCount(&count) || cuCtxGetCurrent(&before))
    return;
  for (int gpu = 0; gpu < count && gpu < MostGpus; ++gpu) {
    CUdevice device = 0;
    CUmodule module = NULL;
    if (cuDeviceGet(&device, gpu) ||
        cuDevicePrimaryCtxRetain(&context, device) ||
        cuCtxSetCurrent(context) || cuModuleLoadData(&module, miniPtx) ||
        cuModuleGetFunction(&functions[gpu], module, "miniKernel") ||
        cuFuncLoad(functions[gpu]))
      functions[gpu] = NULL;
  }
  cuCtxSetCurrent(before);
}

int miniLaunch(void *stream, int kernel, const DLTensor *a, const DLTensor *b,
               const DLTensor *out) {
  int gpu = out->device.device_id;
  long inner = a->shape[1], columns = out->shape[1],
       count = out->shape[0] * columns;
  void *first = a->data, *second = b->data, *result = out->data;
  void *arguments[] = {&kernel,         (void *)&first, (void *)&second,
                       (void *)&result, &inner,         &columns,
                       &count};
  if (gpu >= MostGpus || !functions[gpu])
    return 0;
  return count == 0 ||
         !cuLaunchKernel(functions[gpu], (count + BlockSize - 1) / BlockSize, 1,
                         1, BlockSize, 1, 1, 0, stream, arguments, NULL);
}
