// A communicator that is the caller's, with a stream for Baton's use of it.

#include "drivers/nccl/Borrowed.h"
#include "common/Error.h"
#include "hal/Polling.h"

using namespace baton;
using namespace baton::cuda;

bool cuda::isReady(ncclComm_t communicator, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress)
    if (ncclResult_t asked = ncclCommGetAsyncError(communicator, &result);
        asked != ncclSuccess)
      result = asked;
  if (result != ncclSuccess && result != ncclInProgress)
    throw Error(Status::RunFailure, "NCCL failed: ", ncclGetErrorString(result),
                "; NCCL_DEBUG=WARN tells more");
  return result == ncclSuccess;
}

Borrowed::Borrowed(void *given, Clock::duration timeout)
    : communicator(static_cast<ncclComm_t>(given)), timeout(timeout) {
  await(ncclCommCount(communicator, &size));
  await(ncclCommUserRank(communicator, &rank));
  CUstream made = nullptr;
  check(cuStreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, -100),
        "create a stream in the current context");
  stream.reset(made, cuStreamDestroy);
}

void Borrowed::post(bool sends, int peer, void *data, size_t bytes) const {
  await(
      sends
          ? ncclSend(data, bytes, ncclInt8, peer, communicator, stream.get())
          : ncclRecv(data, bytes, ncclInt8, peer, communicator, stream.get()));
}

void Borrowed::trade(std::byte *pair) const {
  ncclGroupStart();
  ncclSend(pair, 1, ncclInt8, (rank + 1) % size, communicator, stream.get());
  ncclRecv(pair + 1, 1, ncclInt8, (rank + size - 1) % size, communicator,
           stream.get());
  // It gives the error of any call in the group.
  await(ncclGroupEnd());
}

/// A communicator that does not block may not have enqueued the call yet.
void Borrowed::await(ncclResult_t result) const {
  if (!pollUntil(Clock::now() + timeout,
                 [&] { return isReady(communicator, result); }))
    throw Error(Status::RunFailure,
                "NCCL has not taken a call within the timeout");
}
