// Connects ranks that are threads of one process.
//
// Whichever end of a message is posted second copies it, so nothing is ever
// left for a computing rank to make progress on.

#include "drivers/host/ThreadTransport.h"
#include "common/Error.h"
#include "common/Recycler.h"
#include "hal/SpinWait.h"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>

using namespace baton;

namespace {
/// The unmatched transfers to one rank. A copy happens under its lock, so that
/// an abort can wait until no buffer is being touched.
struct Inbox {
  struct Edge {
    explicit Edge(Recycler *recycler) : sends(recycler), receives(recycler) {}
    std::pmr::deque<Transfer *> sends, receives;
  };
  std::mutex mutex;
  Recycler recycler;
  std::map<std::pair<int, Channel>, Edge> edges;
};

struct Doorbell {
  std::mutex mutex;
  std::condition_variable rung;

  void ring() {
    {
      std::scoped_lock lock(mutex);
    }
    rung.notify_all();
  }
};

struct Fabric {
  explicit Fabric(int ranks) : inboxes(ranks), doorbells(ranks) {}
  std::vector<Inbox> inboxes;
  std::vector<Doorbell> doorbells;
  std::atomic<bool> aborted = false;
};

class ThreadTransport final : public Transport {
public:
  ThreadTransport(std::shared_ptr<Fabric> fabric, int rank)
      : fabric(std::move(fabric)), rank(rank) {}

  std::string_view getName() const override { return "threads"; }
  int getRank() const override { return rank; }
  int getSize() const override {
    return static_cast<int>(fabric->inboxes.size());
  }

  bool isOneProcess() const override { return true; }

  void send(Transfer &transfer) override { post(transfer, /*sends=*/true); }
  void receive(Transfer &transfer) override { post(transfer, /*sends=*/false); }

  void poll() override {
    if (!fabric->aborted)
      return;
    abort();
    throw PeerFailed();
  }

  bool wait(Transfer &transfer, Clock::time_point deadline) override {
    auto settled = [&] { return transfer.complete || fabric->aborted; };
    if (!spinUntil(settled)) {
      Doorbell &doorbell = fabric->doorbells[rank];
      std::unique_lock lock(doorbell.mutex);
      if (!doorbell.rung.wait_until(lock, deadline, settled))
        return false;
    }
    if (!transfer.complete)
      poll();
    return true;
  }

  void abort() noexcept override {
    fabric->aborted = true;
    for (Inbox &inbox : fabric->inboxes) {
      std::scoped_lock lock(inbox.mutex);
      inbox.edges.clear();
    }
    for (Doorbell &doorbell : fabric->doorbells)
      doorbell.ring();
  }

private:
  void post(Transfer &transfer, bool sends) {
    Inbox &inbox = fabric->inboxes.at(sends ? transfer.peer : rank);
    std::unique_lock lock(inbox.mutex);
    if (fabric->aborted)
      throw PeerFailed();
    Inbox::Edge &edge =
        inbox.edges
            .try_emplace({sends ? rank : transfer.peer, transfer.channel},
                         &inbox.recycler)
            .first->second;
    (sends ? edge.sends : edge.receives).push_back(&transfer);
    if (edge.sends.empty() || edge.receives.empty())
      return;
    Transfer &source = *edge.sends.front();
    Transfer &destination = *edge.receives.front();
    edge.sends.pop_front();
    edge.receives.pop_front();
    destination.matched = source.bytes == destination.bytes;
    destination.sentBytes = source.bytes;
    if (destination.matched && source.bytes > 0)
      std::memcpy(destination.data, source.data, source.bytes);
    source.completedAt = destination.completedAt = Clock::now();
    source.complete = true;
    destination.complete = true;
    lock.unlock();
    fabric->doorbells[transfer.peer].ring();
  }

  std::shared_ptr<Fabric> fabric;
  int rank;
};
} // namespace

std::vector<std::unique_ptr<Transport>> baton::makeThreadTransports(int ranks) {
  auto fabric = std::make_shared<Fabric>(ranks);
  std::vector<std::unique_ptr<Transport>> transports(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    transports[rank] = std::make_unique<ThreadTransport>(fabric, rank);
  return transports;
}
