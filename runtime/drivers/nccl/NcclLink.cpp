// Links two GPUs through NCCL.
//
// Each directed edge has a stream and a communicator of its own, so a receive
// that is posted early never holds up a send.

#include "common/Error.h"
#include "drivers/cuda/Link.h"
#include "drivers/nccl/Communicator.h"

using namespace baton;
using namespace baton::cuda;

namespace {
class NcclLink final : public Link {
public:
  explicit NcclLink(const LinkEnd &end)
      : end(end), communicator(end.device, end.host,
                               {end.sends ? end.host.getRank() : end.peer,
                                end.sends ? end.peer : end.host.getRank()},
                               concat("rank ", end.peer)) {
    communicator.connect(1, [&](std::byte *scratch) { issue(scratch, 1); });
  }

  void post(Transfer &transfer) override {
    communicator.getStream().waitFor(end.device.markCompute());
    if (transfer.bytes > 0)
      issue(transfer.data, transfer.bytes);
    communicator.track(transfer, transfer.bytes, Channel::Program,
                       end.sends ? end.peer : -1, end.sends ? -1 : end.peer);
  }
  void poll() override { communicator.poll(); }
  void abort() noexcept override { communicator.abort(); }

private:
  void issue(std::byte *data, size_t bytes) {
    communicator.issue([&](ncclComm_t comm, CUstream stream) {
      return end.sends ? ncclSend(data, bytes, ncclInt8, 1, comm, stream)
                       : ncclRecv(data, bytes, ncclInt8, 0, comm, stream);
    });
  }

  LinkEnd end;
  Communicator communicator;
};
} // namespace

Link *batonCreateNcclLink(const LinkEnd &end) { return new NcclLink(end); }
