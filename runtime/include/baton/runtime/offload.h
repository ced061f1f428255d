/* Copies named sets of tensors to the host, behind the caller's work. */

#ifndef BATON_RUNTIME_OFFLOAD_H
#define BATON_RUNTIME_OFFLOAD_H

#include "baton/runtime/error.h"
#include "baton/runtime/view.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any thread may use these, but a callback must not offload or wait. */
typedef struct BatonOffloaderData *BatonOffloader;
typedef struct BatonOffloadTicketData *BatonOffloadTicket;

/* All zeros give the defaults. Members may be added at the end. */
typedef struct {
  /* The most that the copies may hold; 0 means 256 MiB. */
  size_t poolBytes;
  /* Whether tensors may be on GPUs. The pool is then pinned at once, through
   * the GPU with the ordinal `gpu`. */
  int usesGpus;
  int gpu;
  /* Without workers, an offload is completed by the call that polls or waits
   * for it, or for a later one. */
  int completesInline;
  /* No copy is waited for longer; 0 means 300. */
  double timeoutSeconds;
} BatonOffloaderOptions;

typedef struct {
  const char *key;
  BatonView view;
  /* If set, the tensor is on the GPU with the ordinal `gpu`, and its copy
   * starts after the work that is on `stream`. */
  int isOnGpu;
  int gpu;
  void *stream;
} BatonNamedTensor;

/* Any may be null. Each is called at most once, in this order, and none if a
 * copy times out. */
typedef struct {
  /* The sources are no longer read, even if a copy has failed. */
  void (*release)(void *context);
  /* Every copy is complete. They are dense, and in the order of the sources. */
  BatonError (*complete)(void *context, const BatonNamedTensor *copies,
                         size_t count);
  /* The context is no longer needed, even if something has failed. */
  void (*destroy)(void *context);
  void *context;
} BatonOffloadCallbacks;

/* `options` may be null. If pinning is refused, it warns on standard error and
 * uses pageable memory. */
BATON_API BatonError batonOffloaderCreate(const BatonOffloaderOptions *options,
                                          BatonOffloader *offloader);
BATON_API BatonError batonOffloaderCreateSized(
    size_t optionsBytes, const BatonOffloaderOptions *options,
    BatonOffloader *offloader);
#define batonOffloaderCreate(...)                                              \
  batonOffloaderCreateSized(sizeof(BatonOffloaderOptions), __VA_ARGS__)
/* Drains it first. Its tickets stay valid. */
BATON_API void batonOffloaderDestroy(BatonOffloader offloader);
BATON_API int batonOffloaderIsPinned(BatonOffloader offloader);

/* The sources must stay as they are until `release`. While the pool is full,
 * this waits for earlier offloads; if tickets hold it, that is an error. After
 * an error here, no callback is called. `callbacks` and `ticket` may be null.
 */
BATON_API BatonError batonOffload(BatonOffloader offloader,
                                  const BatonNamedTensor *tensors, size_t count,
                                  const BatonOffloadCallbacks *callbacks,
                                  BatonOffloadTicket *ticket);

/* Wait for the offloads so far of one key, or of all. Both give the first
 * failure among them that no wait has given yet. */
BATON_API BatonError batonOffloaderWaitKey(BatonOffloader offloader,
                                           const char *key);
BATON_API BatonError batonOffloaderDrain(BatonOffloader offloader);

/* An offload is complete once its callbacks have returned. Both give the
 * failure of a copy or of `complete`, as often as they are called. */
BATON_API BatonError batonOffloadTicketPoll(BatonOffloadTicket ticket,
                                            int *isComplete);
BATON_API BatonError batonOffloadTicketWait(BatonOffloadTicket ticket);
/* Waits, and gives a key's copy, which lasts as long as the ticket. */
BATON_API BatonError batonOffloadTicketGet(BatonOffloadTicket ticket,
                                           const char *key, BatonView *copy);
/* The offload goes on, and then gives its room back. */
BATON_API void batonOffloadTicketDestroy(BatonOffloadTicket ticket);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_OFFLOAD_H */
