// A channel's wire on a communicator that is the caller's.

#include "common/Error.h"
#include "drivers/nccl/Borrowed.h"
#include "hal/Polling.h"
#include "hal/Wire.h"

using namespace baton;
using namespace baton::cuda;

static std::shared_ptr<CUevent_st> record(CUstream stream) {
  CUevent made = nullptr;
  check(cuEventCreate(&made, CU_EVENT_DISABLE_TIMING), "create an event");
  std::shared_ptr<CUevent_st> event(made, cuEventDestroy);
  check(cuEventRecord(made, stream), "record an event");
  return event;
}

namespace {
class NcclWire final : public Wire, private Borrowed {
public:
  NcclWire(void *given, Clock::duration limit) : Borrowed(given, limit) {
    if (size < 2)
      throw Error(Status::WrongUsage,
                  "a channel on NCCL needs at least two ranks");
    connect();
  }

  std::unique_ptr<Flight> post(bool sends, const Runs &tensor,
                               void *after) override {
    check(cuStreamWaitEvent(stream.get(),
                            record(static_cast<CUstream>(after)).get(), 0),
          "order two streams");
    std::byte *data = tensor.outer.empty() ? tensor.data : pack(tensor);
    if (tensor.bytes > 0)
      Borrowed::post(sends, (rank + (sends ? 1 : size - 1)) % size, data,
                     tensor.bytes);
    if (data != tensor.data)
      check(cuMemFreeAsync(toAddress(data), stream.get()), "free memory");
    return std::make_unique<NcclFlight>(communicator, record(stream.get()));
  }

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

  /// The first call in each direction blocks the host until the peer makes its
  /// own, so ranks that all began with a receive would wait for ever.
  void connect() {
    CUdeviceptr address = 0;
    check(cuMemAllocAsync(&address, 2, stream.get()), "allocate memory");
    trade(std::bit_cast<std::byte *>(address));
    check(cuMemFreeAsync(address, stream.get()), "free memory");
    NcclFlight flight(communicator, record(stream.get()));
    if (!pollUntil(Clock::now() + timeout, [&] { return flight.poll(); }))
      throw Error(
          Status::RunFailure, "NCCL has not reached the neighbours of rank ",
          rank,
          " within the timeout; set the channel up on all ranks together");
  }

  std::byte *pack(const Runs &tensor) {
    CUdeviceptr address = 0;
    check(cuMemAllocAsync(&address, tensor.bytes, stream.get()),
          "allocate memory");
    auto *packed = std::bit_cast<std::byte *>(address);
    gather(tensor, packed, CU_MEMORYTYPE_DEVICE, stream.get());
    return packed;
  }
};
} // namespace

Wire *batonCreateNcclWire(void *communicator, Clock::duration timeout) {
  return new NcclWire(communicator, timeout);
}
