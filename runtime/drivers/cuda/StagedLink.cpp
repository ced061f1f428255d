// Links two processes through the host's memory and its transport.

#include "drivers/cuda/Link.h"

#include <list>

using namespace baton;
using namespace baton::cuda;

namespace {
class StagedLink final : public Link {
public:
  explicit StagedLink(const LinkEnd &end) : end(end) {}

  void post(Transfer &transfer) override {
    if (spare.empty())
      spare.emplace_back();
    pending.splice(pending.end(), spare, spare.begin());
    Staged &staged = pending.back();
    std::construct_at(&staged.onHost);
    staged.transfer = &transfer;
    staged.copy.resize(transfer.bytes);
    staged.onHost.peer = end.peer;
    staged.onHost.data = staged.copy.data();
    staged.onHost.bytes = transfer.bytes;
    if (!end.sends)
      return end.host.receive(staged.onHost);
    end.device.wait(end.device.download(staged.copy.data(), transfer.data,
                                        transfer.bytes, transfer.microbatch));
    end.host.send(staged.onHost);
  }

  void poll() override {
    // The device polls while it waits for room, or for a staged download.
    if (end.device.isStaging())
      return;
    for (; !pending.empty() && pending.front().onHost.complete;
         spare.splice(spare.end(), pending, pending.begin())) {
      auto &[transfer, copy, onHost] = pending.front();
      if (!end.sends && onHost.matched)
        end.device.computeAfter(end.device.upload(
            transfer->data, copy.data(), copy.size(), transfer->microbatch));
      transfer->matched = onHost.matched;
      transfer->sentBytes = onHost.sentBytes;
      transfer->completedAt = onHost.completedAt;
      transfer->complete = true;
    }
  }

private:
  struct Staged {
    Transfer *transfer = nullptr;
    std::vector<std::byte> copy;
    Transfer onHost;
  };

  LinkEnd end;
  /// One that has ended keeps its memory for another.
  std::list<Staged> pending, spare;
};
} // namespace

std::unique_ptr<Link> cuda::makeStagedLink(const LinkEnd &end) {
  return std::make_unique<StagedLink>(end);
}
