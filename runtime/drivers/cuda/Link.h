// One rank's end of a directed edge between two GPUs' memories.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_LINK_H
#define BATON_RUNTIME_DRIVERS_CUDA_LINK_H

#include "drivers/cuda/CudaDevice.h"

namespace baton::cuda {

class Link {
public:
  virtual ~Link() = default;

  /// Starts the transfer after the compute that is queued so far.
  virtual void post(Transfer &transfer) = 0;
  /// Marks the transfers that have ended. Throws if the link has failed.
  virtual void poll() = 0;
  /// No transfer will be posted or polled again, and the peer may be gone.
  virtual void abort() noexcept {}
};

struct LinkEnd {
  CudaDevice &device;
  /// Reaches the same peer, from the host's memory.
  Transport &host;
  int peer;
  bool sends;
};

/// What the two ends of a link have in common if they are in one process.
struct Mailbox;
std::shared_ptr<Mailbox> makeMailbox();
/// Copies on the device.
std::unique_ptr<Link> makeCopyLink(const LinkEnd &end,
                                   std::shared_ptr<Mailbox> mailbox);

/// Copies through the host, for processes that share a GPU, which NCCL refuses.
std::unique_ptr<Link> makeStagedLink(const LinkEnd &end);

/// A group that is polled and aborted along with the links.
class GpuGroup : public Group {
public:
  virtual void poll() = 0;
  virtual void abort() noexcept = 0;
};

/// Copies through the host, and so works for any ranks.
std::unique_ptr<Group> makeStagedGroup(CudaDevice &device, Transport &host,
                                       int width);

} // namespace baton::cuda

/// In the NCCL plugin. Returns once the two ends have connected.
extern "C" baton::cuda::Link *
batonCreateNcclLink(const baton::cuda::LinkEnd &end);
/// Likewise, once all ranks of the stage have.
extern "C" baton::cuda::GpuGroup *
batonCreateNcclGroup(baton::cuda::CudaDevice &device, baton::Transport &host,
                     int width);

#endif // BATON_RUNTIME_DRIVERS_CUDA_LINK_H
