// Links two GPUs through NCCL.
//
// Each directed edge has a stream and a communicator of its own, so a receive
// that is posted early never holds up a send.

#include "common/Error.h"
#include "drivers/cuda/Link.h"
#include "drivers/nccl/Communicator.h"

using namespace baton;
using namespace baton::cuda;

static ncclResult_t callNccl(bool sends, std::byte *data, size_t bytes,
                             ncclComm_t comm, CUstream stream) {
  return sends ? ncclSend(data, bytes, ncclInt8, 1, comm, stream)
               : ncclRecv(data, bytes, ncclInt8, 0, comm, stream);
}

namespace {
class NcclLink final : public Link {
public:
  explicit NcclLink(const LinkEnd &end)
      : end(end), communicator(end.device, end.host,
                               {end.sends ? end.host.getRank() : end.peer,
                                end.sends ? end.peer : end.host.getRank()},
                               concat("rank ", end.peer)) {
    communicator.connect();
    communicator.touch(1, [sends = end.sends](ncclComm_t comm, CUstream stream,
                                              std::byte *scratch) {
      return callNccl(sends, scratch, 1, comm, stream);
    });
  }

  void post(Transfer &transfer) override {
    communicator.getStream().waitFor(end.device.markCompute());
    if (transfer.bytes > 0)
      communicator.issue([&](ncclComm_t comm, CUstream stream) {
        return callNccl(end.sends, transfer.data, transfer.bytes, comm, stream);
      });
    communicator.track(transfer, transfer.bytes, Channel::Program,
                       end.sends ? end.peer : -1, end.sends ? -1 : end.peer);
  }
  void poll() override { communicator.poll(); }
  void abort() noexcept override { communicator.abort(); }

private:
  LinkEnd end;
  Communicator communicator;
};
} // namespace

Link *batonCreateNcclLink(const LinkEnd &end) { return new NcclLink(end); }
