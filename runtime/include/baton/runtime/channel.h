/* Passes tensors from each rank of a pipeline to the next. */

#ifndef BATON_RUNTIME_CHANNEL_H
#define BATON_RUNTIME_CHANNEL_H

#include "baton/runtime/error.h"
#include "baton/runtime/view.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use a channel and its tickets. */
typedef struct BatonChannelData *BatonChannel;
typedef struct BatonTicketData *BatonTicket;

/* No wait lasts longer than `timeoutSeconds`; 0 means 300. */
BATON_API BatonError batonChannelCreate(double timeoutSeconds,
                                        BatonChannel *channel);
/* Waits for the sends that are in flight, and gives up the receives. */
BATON_API void batonChannelDestroy(BatonChannel channel);

/* Set a channel up exactly once, on all ranks together. Next and previous
 * follow the ranks' order, and wrap around. */
BATON_API BatonError batonChannelSetUpThreads(const BatonChannel *channels,
                                              int count);
/* `communicator` points to an MPI_Comm, which is duplicated. Under
 * MPI_THREAD_MULTIPLE transfers progress by themselves, and otherwise only
 * within the calls here. */
BATON_API BatonError batonChannelSetUpMpi(BatonChannel channel,
                                          const void *communicator);
/* `communicator` is an ncclComm_t, which stays the caller's, and whose CUDA
 * context is current in every call. Its transfers run in the order of posting.
 */
BATON_API BatonError batonChannelSetUpNccl(BatonChannel channel,
                                           void *communicator);

/* The k-th send to a rank matches its k-th receive, and is complete only once
 * that has been posted. The tensor must stay as it is until then. On a GPU, a
 * transfer starts after the work that is on `stream`. `ticket` may be null. */
BATON_API BatonError batonChannelSend(BatonChannel channel,
                                      const BatonView *tensor, void *stream,
                                      BatonTicket *ticket);
/* Into a dense tensor. */
BATON_API BatonError batonChannelReceiveAsync(BatonChannel channel,
                                              const BatonView *tensor,
                                              void *stream,
                                              BatonTicket *ticket);
/* The same, and then waits. */
BATON_API BatonError batonChannelReceive(BatonChannel channel,
                                         const BatonView *tensor, void *stream);

/* Posts a receive at the back of the channel's queue. */
BATON_API BatonError batonChannelPrefetch(BatonChannel channel,
                                          const BatonView *tensor,
                                          void *stream);
/* Waits for the one at the front, and gives its `data`. An empty queue is an
 * error. */
BATON_API BatonError batonChannelTake(BatonChannel channel, void **data);

/* Blocks the host until the transfer is complete. Waiting again is harmless. */
BATON_API BatonError batonTicketWait(BatonTicket ticket);
BATON_API BatonError batonTicketPoll(BatonTicket ticket, int *isComplete);
/* The transfer goes on. */
BATON_API void batonTicketDestroy(BatonTicket ticket);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_CHANNEL_H */
