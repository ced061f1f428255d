// A channel's wire on a communicator that is the caller's.

#include "core/Error.h"
#include "core/Polling.h"
#include "core/Wire.h"
#include "cuda/Driver.h"

#include <nccl.h>

using namespace baton;
using namespace baton::cuda;

static bool isReady(ncclComm_t communicator,
                    ncclResult_t result = ncclSuccess) {
  if (result == ncclSuccess || result == ncclInProgress)
    if (ncclResult_t asked = ncclCommGetAsyncError(communicator, &result);
        asked != ncclSuccess)
      result = asked;
  if (result != ncclSuccess && result != ncclInProgress)
    throw Error(Status::RunFailure, "NCCL failed: ", ncclGetErrorString(result),
                "; NCCL_DEBUG=WARN tells more");
  return result == ncclSuccess;
}

static std::shared_ptr<CUevent_st> record(CUstream stream) {
  CUevent made = nullptr;
  check(cuEventCreate(&made, CU_EVENT_DISABLE_TIMING), "create an event");
  std::shared_ptr<CUevent_st> event(made, cuEventDestroy);
  check(cuEventRecord(made, stream), "record an event");
  return event;
}

namespace {
class NcclWire final : public Wire {
public:
  NcclWire(ncclComm_t communicator, Clock::duration timeout)
      : communicator(communicator), timeout(timeout) {
    await(ncclCommCount(communicator, &size));
    await(ncclCommUserRank(communicator, &rank));
    if (size < 2)
      throw Error(Status::WrongUsage,
                  "a channel on NCCL needs at least two ranks");
    CUstream made = nullptr;
    check(cuStreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, -100),
          "create a stream in the current context");
    stream.reset(made, cuStreamDestroy);
  }

  std::unique_ptr<Flight> post(bool sends, const Runs &tensor,
                               void *after) override {
    check(cuStreamWaitEvent(stream.get(),
                            record(static_cast<CUstream>(after)).get(), 0),
          "order two streams");
    std::byte *data = tensor.outer.empty() ? tensor.data : pack(tensor);
    if (tensor.bytes > 0)
      await(sends ? ncclSend(data, tensor.bytes, ncclInt8, (rank + 1) % size,
                             communicator, stream.get())
                  : ncclRecv(data, tensor.bytes, ncclInt8,
                             (rank + size - 1) % size, communicator,
                             stream.get()));
    if (data != tensor.data)
      check(cuMemFreeAsync(toAddress(data), stream.get()), "free memory");
    return std::make_unique<NcclFlight>(communicator, record(stream.get()));
  }

  /// Only the communicator's owner may abort it.
  void abandon() noexcept override {}

private:
  struct NcclFlight final : Flight {
    NcclFlight(ncclComm_t communicator, std::shared_ptr<CUevent_st> done)
        : communicator(communicator), done(std::move(done)) {}

    bool poll() override {
      isReady(communicator);
      CUresult result = cuEventQuery(done.get());
      if (result != CUDA_ERROR_NOT_READY)
        check(result, "finish a transfer");
      return result == CUDA_SUCCESS;
    }

    ncclComm_t communicator;
    std::shared_ptr<CUevent_st> done;
  };

  /// A communicator that does not block may not have enqueued the call yet.
  void await(ncclResult_t result) const {
    if (!pollUntil(Clock::now() + timeout,
                   [&] { return isReady(communicator, result); }))
      throw Error(Status::RunFailure,
                  "NCCL has not taken a call within the channel's timeout");
  }

  std::byte *pack(const Runs &tensor) {
    CUdeviceptr address = 0;
    check(cuMemAllocAsync(&address, tensor.bytes, stream.get()),
          "allocate memory");
    auto *packed = std::bit_cast<std::byte *>(address);
    gather(tensor, packed, CU_MEMORYTYPE_DEVICE, stream.get());
    return packed;
  }

  ncclComm_t communicator;
  Clock::duration timeout;
  int rank = 0, size = 0;
  std::shared_ptr<CUstream_st> stream;
};
} // namespace

Wire *batonCreateNcclWire(void *communicator, Clock::duration timeout) {
  return new NcclWire(static_cast<ncclComm_t>(communicator), timeout);
}
