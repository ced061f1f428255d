// A communicator that is the caller's, with a stream for Baton's use of it.

#ifndef BATON_RUNTIME_DRIVERS_NCCL_BORROWED_H
#define BATON_RUNTIME_DRIVERS_NCCL_BORROWED_H

#include "drivers/cuda/Driver.h"

#include <nccl.h>

namespace baton::cuda {

/// Throws if the communicator, or the call that gave `result`, has failed.
bool isReady(ncclComm_t communicator, ncclResult_t result = ncclSuccess);

/// Only its owner may abort it. Its context is current in every call.
struct Borrowed {
  Borrowed(void *given, Clock::duration timeout);

  /// Returns once the transfer is on the stream.
  void post(bool sends, int peer, void *data, size_t bytes) const;
  /// Likewise sends the first of two bytes to the next rank, and receives the
  /// second from the previous one.
  void trade(std::byte *pair) const;

  ncclComm_t communicator;
  Clock::duration timeout;
  int rank = 0, size = 0;
  std::shared_ptr<CUstream_st> stream;

private:
  void await(ncclResult_t result) const;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_NCCL_BORROWED_H
