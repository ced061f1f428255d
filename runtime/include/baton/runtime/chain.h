/* Runs a function for several micro-batches, which take turns on one thread. */

#ifndef BATON_RUNTIME_CHAIN_H
#define BATON_RUNTIME_CHAIN_H

#include "baton/runtime/error.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct BatonRingData *BatonRing;

typedef enum {
  /* Every member starts on the stream that is current when the run starts. */
  BATON_STREAMS_SHARED,
  /* Member i starts on `streams[i]`. Ordering them is up to the caller. */
  BATON_STREAMS_GIVEN,
  /* The ring makes one in the current CUDA context for each member. Their work
   * follows what is on the caller's stream, which then waits for it. */
  BATON_STREAMS_CUDA
} BatonStreams;

/* Zero gives the default of each field but the first. Members may be added at
 * the end. */
typedef struct {
  size_t members;
  /* The active schedule; by default "default". */
  const char *schedule;
  BatonStreams streamKind;
  void *const *streams;
  /* Read and set a framework's current stream, in place of this thread's
   * batonGetStream and batonSetStream. Give both or neither. */
  void *(*getStream)(void *user);
  void (*setStream)(void *user, void *stream);
  void *user;
  /* For each member; by default 8 MiB, of which only what is used takes memory.
   */
  size_t stackBytes;
} BatonRingOptions;

typedef BatonError (*BatonMemberFunction)(size_t member, void *context);

BATON_API BatonError batonRingCreate(const BatonRingOptions *options,
                                     BatonRing *ring);
BATON_API BatonError batonRingCreateSized(size_t optionsBytes,
                                          const BatonRingOptions *options,
                                          BatonRing *ring);
#define batonRingCreate(...)                                                   \
  batonRingCreateSized(sizeof(BatonRingOptions), __VA_ARGS__)
BATON_API void batonRingDestroy(BatonRing ring);

/* Runs the first `count` members, each with its own of the `contexts`, which
 * may be null. One that returns leaves the ring, and the others go on. When all
 * have, the caller's stream is current again, and the first error is returned
 * with its member's number. */
BATON_API BatonError batonRingRun(BatonRing ring, BatonMemberFunction function,
                                  void *const *contexts, size_t count);

/* Lets the next member run, and returns with this one's stream and context. It
 * does nothing outside a ring, or if `schedule` is not the ring's. Null means
 * "default". */
BATON_API void batonYield(const char *schedule);

/* Of the running member: -1 and null outside a ring. */
BATON_API ptrdiff_t batonGetMember(void);
BATON_API void *batonGetMemberContext(void);

/* The current stream: the running member's, or else this thread's. */
BATON_API void *batonGetStream(void);
BATON_API void batonSetStream(void *stream);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_CHAIN_H */
