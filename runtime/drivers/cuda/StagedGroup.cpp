// Collectives through the host, for ranks that share a GPU, which NCCL refuses.

#include "drivers/cuda/Link.h"

#include <algorithm>
#include <list>

using namespace baton;
using namespace baton::cuda;

namespace {
class StagedGroup final : public Group {
public:
  StagedGroup(CudaDevice &device, Transport &host, int width)
      : device(device), width(width), onHost(makeHostGroup(host, width)) {}

  size_t getScratchBytes(const Exchange &) const override { return 0; }

  void start(Exchange &exchange) override {
    if (spare.empty())
      spare.emplace_back();
    pending.splice(pending.end(), spare, spare.begin());
    Staged &staged = pending.back();
    staged.origin = &exchange;
    staged.result.matched = true;
    size_t bytes = exchange.blockBytes * (exchange.splitRuns > 0 ? width : 1);
    staged.exchange = exchange;
    // Never empty, so that they have addresses.
    staged.source.resize(bytes + 1);
    staged.scratch.resize(onHost->getScratchBytes(exchange) + 1);
    staged.destination.resize(exchange.result->bytes + 1);
    staged.exchange.source = staged.source.data();
    staged.exchange.scratch = staged.scratch.data();
    staged.exchange.result = &staged.result;
    staged.result.data = staged.destination.data();
    staged.result.bytes = exchange.result->bytes;
    device.wait(device.download(staged.source.data(), exchange.source, bytes,
                                exchange.result->microbatch));
    onHost->start(staged.exchange);
  }

  bool wait(Exchange &exchange, Clock::time_point deadline) override {
    auto found = std::ranges::find(pending, &exchange, &Staged::origin);
    Staged &staged = *found;
    if (!onHost->wait(staged.exchange, deadline))
      return false;
    Transfer &result = *exchange.result;
    device.computeAfter(device.upload(result.data, staged.result.data,
                                      result.bytes, result.microbatch));
    result.matched = staged.result.matched;
    result.completedAt = staged.result.completedAt;
    result.complete = true;
    spare.splice(spare.end(), pending, found);
    return true;
  }

private:
  struct Staged {
    Exchange *origin = nullptr;
    Exchange exchange;
    Transfer result;
    std::vector<std::byte> source, scratch, destination;
  };

  CudaDevice &device;
  int width;
  std::unique_ptr<Group> onHost;
  /// One that has ended keeps its memory for another.
  std::list<Staged> pending, spare;
};
} // namespace

std::unique_ptr<Group> cuda::makeStagedGroup(CudaDevice &device,
                                             Transport &host, int width) {
  return std::make_unique<StagedGroup>(device, host, width);
}
