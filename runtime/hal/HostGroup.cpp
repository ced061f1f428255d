// Collectives as messages between every two ranks of a stage.
//
// All of a step's messages are posted at once, so the transport moves them
// while the rank computes. Terms are combined in the order of the ranks, so
// every rank gets the same bits.

#include "common/Recycler.h"
#include "hal/Group.h"

#include <algorithm>
#include <cstring>
#include <list>

using namespace baton;

/// From this size, an all-reduce among more than two ranks is a reduce-scatter
/// and then an all-gather, which sends less.
constexpr size_t kLeastBytesForTwoSteps = size_t{32} << 10;

namespace {
class HostGroup final : public Group {
public:
  HostGroup(Transport &transport, int width)
      : transport(transport), width(width), index(transport.getRank() % width) {
  }

  /// Room to pack every block that leaves, and for every one that arrives.
  size_t getScratchBytes(const Exchange &exchange) const override {
    if (exchange.isCounted())
      return 0;
    return (hasTwoSteps(exchange) ? getPartBytes(exchange)
                                  : exchange.blockBytes) *
           width * (exchange.splitRuns > 1 ? 2 : 1);
  }
  void start(Exchange &exchange) override;
  void advance() override;
  bool wait(Exchange &exchange, Clock::time_point deadline) override;

private:
  struct Pending {
    Exchange *exchange;
    bool needsSecondStep;
    std::pmr::list<Transfer> transfers;
    /// Where each rank's block is, once it has arrived.
    std::pmr::vector<const std::byte *> blocks;
  };

  bool hasTwoSteps(const Exchange &exchange) const {
    return width > 2 && exchange.splitRuns + exchange.joinRuns == 0 &&
           exchange.blockBytes >= kLeastBytesForTwoSteps;
  }
  size_t getPartBytes(const Exchange &exchange) const {
    return (exchange.blockBytes / width / 64 + 1) * 64;
  }
  /// The offset and the size of what `peer` reduces in the first of two steps.
  std::pair<size_t, size_t> getPart(const Exchange &exchange, int peer) const {
    size_t begin = std::min(peer * getPartBytes(exchange), exchange.blockBytes);
    return {begin,
            std::min(getPartBytes(exchange), exchange.blockBytes - begin)};
  }
  const std::byte *packBlock(const Exchange &exchange, int peer) const;
  void post(Pending &entry, Channel channel, int peer, bool sends,
            const std::byte *data, size_t bytes);
  void startCounted(Pending &entry);
  bool await(Pending &entry, Clock::time_point deadline);
  void reduceBlocks(const Pending &entry, std::byte *total, size_t bytes) const;
  void startSecondStep(Pending &entry);
  void joinBlocks(const Pending &entry) const;

  Transport &transport;
  int width;
  int index;
  Recycler recycler;
  std::pmr::list<Pending> pending{&recycler};
};
} // namespace

void HostGroup::post(Pending &entry, Channel channel, int peer, bool sends,
                     const std::byte *data, size_t bytes) {
  Transfer &transfer = entry.transfers.emplace_back();
  transfer.peer = transport.getRank() - index + peer;
  transfer.channel = channel;
  transfer.data = const_cast<std::byte *>(data);
  transfer.bytes = bytes;
  sends ? transport.send(transfer) : transport.receive(transfer);
}

const std::byte *HostGroup::packBlock(const Exchange &exchange,
                                      int peer) const {
  if (exchange.splitRuns <= 1)
    return exchange.source + exchange.splitRuns * peer * exchange.blockBytes;
  std::byte *block = exchange.scratch + (width + peer) * exchange.blockBytes;
  size_t bytes = exchange.blockBytes / exchange.splitRuns;
  for (size_t run = 0; run < exchange.splitRuns; ++run)
    std::memcpy(block + run * bytes,
                exchange.source + (run * width + peer) * bytes, bytes);
  return block;
}

void HostGroup::startCounted(Pending &entry) {
  const Exchange &exchange = *entry.exchange;
  std::byte *result = exchange.result->data;
  for (int distance = 0; distance < width; ++distance) {
    int peer = (index + distance) % width;
    const std::byte *out = exchange.source + exchange.sent[peer];
    std::byte *in = result + exchange.received[peer];
    size_t outBytes = exchange.sent[peer + 1] - exchange.sent[peer];
    if (peer == index) {
      std::copy_n(out, outBytes, in);
      continue;
    }
    post(entry, Channel::Collective, peer, /*sends=*/false, in,
         exchange.received[peer + 1] - exchange.received[peer]);
    post(entry, Channel::Collective, peer, /*sends=*/true, out, outBytes);
  }
  std::fill(result + exchange.received.back(), result + exchange.result->bytes,
            std::byte{0});
}

void HostGroup::start(Exchange &exchange) {
  Pending &entry = pending.emplace_back(Pending{
      &exchange, hasTwoSteps(exchange), std::pmr::list<Transfer>(&recycler),
      std::pmr::vector<const std::byte *>(&recycler)});
  if (exchange.isCounted())
    return startCounted(entry);
  entry.blocks.resize(width);
  // Each rank starts with another peer, so that none is sent to by all at once.
  for (int distance = 0; distance < width; ++distance) {
    int peer = (index + distance) % width;
    size_t outBytes = exchange.blockBytes, inBytes = exchange.blockBytes;
    const std::byte *out = packBlock(exchange, peer);
    std::byte *in =
        (exchange.joinRuns == 1 ? exchange.result->data : exchange.scratch) +
        peer * (entry.needsSecondStep ? getPartBytes(exchange) : inBytes);
    if (entry.needsSecondStep) {
      out += getPart(exchange, peer).first;
      outBytes = getPart(exchange, peer).second;
      inBytes = getPart(exchange, index).second;
    }
    entry.blocks[peer] = peer == index ? out : in;
    if (peer == index)
      continue;
    post(entry, Channel::Collective, peer, /*sends=*/false, in, inBytes);
    post(entry, Channel::Collective, peer, /*sends=*/true, out, outBytes);
  }
}

bool HostGroup::await(Pending &entry, Clock::time_point deadline) {
  for (Transfer &transfer : entry.transfers) {
    if (!transport.wait(transfer, deadline))
      return false;
    Transfer &result = *entry.exchange->result;
    result.matched &= transfer.matched;
    result.completedAt = std::max(result.completedAt, transfer.completedAt);
  }
  return true;
}

void HostGroup::reduceBlocks(const Pending &entry, std::byte *total,
                             size_t bytes) const {
  if (width == 1)
    std::memcpy(total, entry.blocks[0], bytes);
  else
    reduce(*entry.exchange, total, entry.blocks, bytes);
}

void HostGroup::startSecondStep(Pending &entry) {
  const Exchange &exchange = *entry.exchange;
  auto [offset, bytes] = getPart(exchange, index);
  std::byte *whole = exchange.result->data;
  reduceBlocks(entry, whole + offset, bytes);
  entry.needsSecondStep = false;
  for (int distance = 1; distance < width; ++distance) {
    int peer = (index + distance) % width;
    auto [theirOffset, theirBytes] = getPart(exchange, peer);
    post(entry, Channel::SecondStep, peer, /*sends=*/false, whole + theirOffset,
         theirBytes);
    post(entry, Channel::SecondStep, peer, /*sends=*/true, whole + offset,
         bytes);
  }
}

/// Second steps match in order too, so none may overtake another.
void HostGroup::advance() {
  for (Pending &entry : pending) {
    if (!entry.needsSecondStep)
      continue;
    if (!std::ranges::all_of(entry.transfers, [](const Transfer &t) {
          return t.complete.load();
        }))
      return;
    startSecondStep(entry);
  }
}

void HostGroup::joinBlocks(const Pending &entry) const {
  const Exchange &exchange = *entry.exchange;
  size_t bytes = exchange.blockBytes / exchange.joinRuns;
  for (int peer = 0; peer < width; ++peer)
    if (exchange.joinRuns > 1 || peer == index)
      for (size_t run = 0; run < exchange.joinRuns; ++run)
        std::memcpy(exchange.result->data + (run * width + peer) * bytes,
                    entry.blocks[peer] + run * bytes, bytes);
}

bool HostGroup::wait(Exchange &exchange, Clock::time_point deadline) {
  auto entry = pending.begin();
  for (;; ++entry) {
    if (entry->needsSecondStep) {
      if (!await(*entry, deadline))
        return false;
      startSecondStep(*entry);
    }
    if (entry->exchange == &exchange)
      break;
  }
  if (!await(*entry, deadline))
    return false;
  if (exchange.joinRuns > 0 && !exchange.isCounted())
    joinBlocks(*entry);
  else if (exchange.reduction != BATON_REDUCE_NONE && !hasTwoSteps(exchange))
    reduceBlocks(*entry, exchange.result->data, exchange.blockBytes);
  if (width == 1)
    exchange.result->completedAt = Clock::now();
  exchange.result->complete = true;
  pending.erase(entry);
  return true;
}

std::unique_ptr<Group> baton::makeHostGroup(Transport &transport, int width) {
  return std::make_unique<HostGroup>(transport, width);
}
