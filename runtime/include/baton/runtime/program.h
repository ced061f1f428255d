/* Runs an artefact on the caller's tensors, stream, ranks and memory. */

#ifndef BATON_RUNTIME_PROGRAM_H
#define BATON_RUNTIME_PROGRAM_H

#include "baton/runtime/error.h"
#include "baton/runtime/external.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a program. */
typedef struct BatonProgramData *BatonProgram;

/* Gives the memory that compute works in. Several ranks' threads may call it at
 * once. No work is pending on what is handed in either direction. */
typedef struct {
  /* Aligned to 64 bytes or more, or null. */
  void *(*allocate)(void *context, DLDevice device, size_t bytes);
  void (*deallocate)(void *context, DLDevice device, void *data);
  void *context;
} BatonAllocator;

/* Zero gives each its default. */
typedef struct {
  /* A safetensors file, or a sharded checkpoint's index. */
  const char *weights;
  /* The longest that one wait may last; by default 300. */
  double timeoutSeconds;
  /* Compute threads for each rank; by default a share of the cores. */
  unsigned threads;
  /* Loads the variant that is specialised for this batch, if there is one. */
  int64_t batch;
  /* The GPU of this process's first rank. Its later ranks take the next. */
  int gpu;
  /* With neither, every rank is a thread of this process. With one, the caller
   * is one of its ranks, and all of them load, run and destroy together. Baton
   * derives communicators of its own, so its traffic never meets the caller's.
   */
  const void *mpiCommunicator; /* The address of an MPI_Comm. */
  void *ncclCommunicator;      /* An ncclComm_t, whose context is current. */
  BatonAllocator allocator;
  /* These come before the artefact's linked libraries. */
  const BatonExternal *externals;
  size_t externalCount;
} BatonProgramOptions;

/* `options` may be null. */
BATON_API BatonError batonProgramLoad(const char *artefact,
                                      const BatonProgramOptions *options,
                                      BatonProgram *program);
BATON_API void batonProgramDestroy(BatonProgram program);

BATON_API size_t batonProgramGetInputCount(BatonProgram program);
BATON_API size_t batonProgramGetOutputCount(BatonProgram program);

/* A bound tensor is used in place by every run until another takes its place.
 * It is dense and row-major, has the program's element type, and lies on the
 * host or on the GPU of the ranks that use it. A sharded one is whole, or with
 * a communicator this rank's shard. An input that no rank of this process reads
 * needs a shape but no data. */
BATON_API BatonError batonProgramBindInput(BatonProgram program, size_t index,
                                           const DLTensor *tensor);
/* An output that is not bound, or is bound to null, ends up in host memory of
 * the program's own. Only the ranks of its stage write it. */
BATON_API BatonError batonProgramBindOutput(BatonProgram program, size_t index,
                                            const DLTensor *tensor);

/* On a GPU, the run's work follows the work that is on `stream`, a CUstream of
 * the first rank's GPU. Returns once the outputs are complete. After a failure,
 * the program can run again. */
BATON_API BatonError batonProgramRun(BatonProgram program, void *stream);
/* Describes one of the last run's outputs, until the next run. */
BATON_API BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                           DLTensor *output);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_PROGRAM_H */
