/* Runs an artefact on the caller's tensors, stream, ranks and memory. */

#ifndef BATON_RUNTIME_PROGRAM_H
#define BATON_RUNTIME_PROGRAM_H

#include "baton/runtime/error.h"
#include "baton/runtime/external.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a program and the entries that share its ranks.
 */
typedef struct BatonProgramData *BatonProgram;
/* A run that has been submitted. Any thread may use it. */
typedef struct BatonRunTicketData *BatonRunTicket;

/* Gives the memory that compute works in. Several ranks' threads may call it at
 * once. No work is pending on what is handed in either direction. */
typedef struct {
  /* Aligned to 64 bytes or more, or null. */
  void *(*allocate)(void *context, DLDevice device, size_t bytes);
  void (*deallocate)(void *context, DLDevice device, void *data);
  void *context;
} BatonAllocator;

/* Zero gives each its default. Members may be added at the end. */
typedef struct {
  /* A safetensors file, a sharded checkpoint's index, or a folder. */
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
BATON_API BatonError batonProgramLoadSized(size_t optionsBytes,
                                           const char *artefact,
                                           const BatonProgramOptions *options,
                                           BatonProgram *program);
#define batonProgramLoad(...)                                                  \
  batonProgramLoadSized(sizeof(BatonProgramOptions), __VA_ARGS__)

/* Loads another artefact onto the ranks of `program`, with the same options but
 * `batch`. It needs the same stages, width and device, and shares each weight
 * that both hold in the same form. The result is a program like any other. */
BATON_API BatonError batonProgramLoadEntry(BatonProgram program,
                                           const char *artefact, int64_t batch,
                                           BatonProgram *entry);
/* The ranks and the first program's weights last until every entry and ticket
 * is destroyed. Another entry's memory is freed by the next load. */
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
 * the first rank's GPU; null is its default stream. Returns once the outputs
 * are complete. After a failure, the program can run again. */
BATON_API BatonError batonProgramRun(BatonProgram program, void *stream);
/* Describes an output of the last batonProgramRun, until the next. */
BATON_API BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                           DLTensor *output);

/* Waits for the runs in flight, and gives the state of the program and of the
 * entries that share its ranks its first value. A run that fails or is
 * cancelled once it has started loses the state, and later runs fail until this
 * call. */
BATON_API BatonError batonProgramReset(BatonProgram program);

/* Starts a run on the tensors that are bound now, behind those submitted
 * before, and does not wait for it. The tensors' memory must last until it is
 * over, and no other run that has not been waited for may write what it uses.
 */
BATON_API BatonError batonProgramSubmit(BatonProgram program, void *stream,
                                        BatonRunTicket *ticket);
/* Both give the run's failure, as often as they are called. With a
 * communicator, all ranks wait for their tickets in the same order, from one
 * thread, and a poll tells only of this rank's part. */
BATON_API BatonError batonRunTicketPoll(BatonRunTicket ticket, int *isComplete);
BATON_API BatonError batonRunTicketWait(BatonRunTicket ticket);
/* Makes the run fail soon, unless it is over. Its outputs are then undefined.
 */
BATON_API void batonRunTicketCancel(BatonRunTicket ticket);
/* Waits for this rank's part, and describes an output. One that was not bound
 * lasts as long as the ticket. */
BATON_API BatonError batonRunTicketGetOutput(BatonRunTicket ticket,
                                             size_t index, DLTensor *output);
/* Waits for the run first. */
BATON_API void batonRunTicketDestroy(BatonRunTicket ticket);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_PROGRAM_H */
