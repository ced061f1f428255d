// Streams in a context that is the caller's.

#include "hal/MemberStreams.h"
#include "drivers/cuda/Driver.h"

using namespace baton;
using namespace baton::cuda;

namespace {
class CudaStreams final : public MemberStreams {
public:
  explicit CudaStreams(size_t count) {
    CUevent made = nullptr;
    check(cuEventCreate(&made, CU_EVENT_DISABLE_TIMING),
          "create an event in the current context");
    event.reset(made, cuEventDestroy);
    while (streams.size() < count) {
      CUstream stream = nullptr;
      check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0),
            "create a stream");
      streams.emplace_back(stream, cuStreamDestroy);
    }
  }

  void *get(size_t member) override { return streams[member].get(); }

  /// A wait binds to the event's latest record, so one event is enough.
  void order(void *earlier, void *later) override {
    check(cuEventRecord(event.get(), static_cast<CUstream>(earlier)),
          "record an event");
    check(cuStreamWaitEvent(static_cast<CUstream>(later), event.get(), 0),
          "order two streams");
  }

private:
  std::shared_ptr<CUevent_st> event;
  std::vector<std::shared_ptr<CUstream_st>> streams;
};
} // namespace

MemberStreams *batonCreateCudaStreams(size_t count) {
  return new CudaStreams(count);
}
