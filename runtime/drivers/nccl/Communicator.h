// An NCCL communicator with a stream of its own.

#ifndef BATON_RUNTIME_DRIVERS_NCCL_COMMUNICATOR_H
#define BATON_RUNTIME_DRIVERS_NCCL_COMMUNICATOR_H

#include "drivers/cuda/CudaDevice.h"

#include <deque>
#include <nccl.h>

namespace baton::cuda {

/// It is a blocking one, since the other kind starts a thread for each call.
/// Once connected, its calls only queue work. Those that wait for a peer get a
/// thread that can be left behind.
class Communicator {
public:
  using Calls = std::function<ncclResult_t(ncclComm_t, CUstream, std::byte *)>;

  /// `ranks` are the members, in order; `peers` names the others in messages.
  Communicator(CudaDevice &device, Transport &host, std::vector<int> ranks,
               std::string peers);
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;
  ~Communicator();

  /// Every member calls this.
  void connect();
  /// Makes `calls` as one group on `scratchBytes` of memory, outside a run,
  /// since the first of a kind blocks the host. They must own what they use.
  void touch(size_t scratchBytes, Calls calls);

  /// Makes `calls` as one group, and returns once they are on the stream.
  void issue(auto calls) {
    check(ncclGroupStart());
    endGroup(calls(communicator, stream.get()));
  }
  /// Marks `transfer` complete once the stream has come this far. NCCL compares
  /// no sizes, so `bytes` goes through the host to rank `to`, and must equal
  /// what comes from rank `from`; either may be -1.
  void track(Transfer &transfer, uint64_t bytes, Channel channel, int to,
             int from);
  void poll();
  void abort() noexcept { abortedAt = Clock::now(); }

  const Stream &getStream() const { return stream; }

private:
  struct Pending {
    Transfer *transfer = nullptr;
    SharedMarker done;
    uint64_t ownBytes = 0, theirBytes = 0;
    Transfer sent, received;
  };

  void check(ncclResult_t result) const;
  void endGroup(ncclResult_t posted);
  bool isReady() const;
  void await(Clock::duration limit, const std::function<bool()> &done) const;
  void awaitOnThread(std::function<ncclResult_t()> call);
  Clock::duration getConnectLimit() const;

  CudaDevice &device;
  Transport &host;
  std::vector<int> ranks;
  std::string peers;
  Stream stream;
  ncclComm_t communicator = nullptr;
  std::pmr::deque<Pending> pending{&device.getContext().getRecycler()};
  std::optional<Clock::time_point> abortedAt;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_NCCL_COMMUNICATOR_H
