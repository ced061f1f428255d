// The channel of the C interface.

#include "baton/runtime/channel.h"
#include "api/Boundary.h"
#include "drivers/host/ThreadTransport.h"
#include "hal/Plugins.h"
#include "hal/Polling.h"
#include "hal/Wire.h"

#include <deque>
#include <list>

using namespace baton;

namespace {
/// It outlives its channel if a ticket does.
struct Posted {
  bool poll();
  void wait();

  bool sends;
  void *data;
  Clock::duration timeout;
  /// Null once it has ended, well or not.
  std::unique_ptr<Wire::Flight> flight;
  std::exception_ptr failure{};
};
using SharedPost = std::shared_ptr<Posted>;
} // namespace

bool Posted::poll() {
  if (failure)
    std::rethrow_exception(failure);
  if (flight && flight->poll())
    flight.reset();
  return !flight;
}

void Posted::wait() {
  if (!pollUntil(Clock::now() + timeout, [&] { return poll(); }))
    throw Error(Status::RunFailure, "the ",
                sends ? "send to the next" : "receive from the previous",
                " rank is not complete after ",
                std::chrono::duration<double>(timeout).count(), " s");
}

struct BatonTicketData {
  SharedPost post;
};

struct BatonChannelData {
  SharedPost post(bool sends, const BatonView *tensor, void *stream);

  Clock::duration timeout;
  std::unique_ptr<Wire> wire{};
  std::list<SharedPost> inFlight{};
  std::deque<SharedPost> queue{};
};

SharedPost BatonChannelData::post(bool sends, const BatonView *tensor,
                                  void *stream) {
  Runs runs = findRuns(tensor);
  require(sends || runs.outer.empty(),
          "a receive needs a dense, row-major tensor");
  // A failure is for whoever waits on that transfer.
  inFlight.remove_if([](const SharedPost &earlier) {
    bool ended = false;
    batonErrorDestroy(guard([&] { ended = earlier->poll(); }));
    return ended;
  });
  return inFlight.emplace_back(std::make_shared<Posted>(
      Posted{sends, tensor->data, timeout, wire->post(sends, runs, stream)}));
}

static BatonChannelData &use(BatonChannel channel) {
  require(channel && channel->wire, "the channel has not been set up; call a "
                                    "batonChannelSetUp function first");
  return *channel;
}

static void requireNew(BatonChannel channel) {
  require(channel, "there is no channel to set up");
  require(!channel->wire,
          "the channel has already been set up; create another");
}

BatonError batonChannelCreate(double timeoutSeconds, BatonChannel *channel) {
  return guard([&] {
    require(channel, "batonChannelCreate needs a place for the channel");
    *channel = new BatonChannelData{toTimeout(timeoutSeconds)};
  });
}

void batonChannelDestroy(BatonChannel channel) {
  if (!channel)
    return;
  batonErrorDestroy(guard([&] {
    for (const SharedPost &post : channel->inFlight)
      if (post->sends)
        post->wait();
  }));
  for (const SharedPost &post : channel->inFlight)
    batonErrorDestroy(guard([&] { post->poll(); }));
  channel->inFlight.remove_if(
      [](const SharedPost &post) { return !post->flight; });
  if (!channel->inFlight.empty())
    channel->wire->abandon();
  for (const SharedPost &post : channel->inFlight) {
    post->failure = std::make_exception_ptr(
        Error(Status::RunFailure,
              "the channel was destroyed before the transfer was complete"));
    post->flight.reset();
  }
  delete channel;
}

BatonError batonChannelSetUpThreads(const BatonChannel *channels, int count) {
  return guard([&] {
    require(channels && count >= 1,
            "batonChannelSetUpThreads needs at least one channel");
    std::for_each_n(channels, count, requireNew);
    std::vector<std::unique_ptr<Transport>> transports =
        makeThreadTransports(count);
    for (int rank = 0; rank < count; ++rank)
      channels[rank]->wire = makeHostWire(std::move(transports[rank]));
  });
}

BatonError batonChannelSetUpMpi(BatonChannel channel,
                                const void *communicator) {
  return guard([&] {
    requireNew(channel);
    require(communicator,
            "batonChannelSetUpMpi needs the address of an MPI_Comm");
    channel->wire = makeHostWire(std::unique_ptr<Transport>(
        reinterpret_cast<decltype(&batonAdoptMpiCommunicator)>(
            loadEntry("mpi", "batonAdoptMpiCommunicator"))(
            communicator, /*sharesFailure=*/false)));
  });
}

BatonError batonChannelSetUpNccl(BatonChannel channel, void *communicator) {
  return guard([&] {
    requireNew(channel);
    require(communicator, "batonChannelSetUpNccl needs an ncclComm_t");
    channel->wire.reset(reinterpret_cast<decltype(&batonCreateNcclWire)>(
        loadEntry("nccl", "batonCreateNcclWire"))(communicator,
                                                  channel->timeout));
  });
}

static BatonError postWithTicket(BatonChannel channel, bool sends,
                                 const BatonView *tensor, void *stream,
                                 BatonTicket *ticket) {
  return guard([&] {
    SharedPost post = use(channel).post(sends, tensor, stream);
    if (ticket)
      *ticket = new BatonTicketData{std::move(post)};
  });
}

BatonError batonChannelSend(BatonChannel channel, const BatonView *tensor,
                            void *stream, BatonTicket *ticket) {
  return postWithTicket(channel, /*sends=*/true, tensor, stream, ticket);
}

BatonError batonChannelReceiveAsync(BatonChannel channel,
                                    const BatonView *tensor, void *stream,
                                    BatonTicket *ticket) {
  return postWithTicket(channel, /*sends=*/false, tensor, stream, ticket);
}

BatonError batonChannelReceive(BatonChannel channel, const BatonView *tensor,
                               void *stream) {
  return guard(
      [&] { use(channel).post(/*sends=*/false, tensor, stream)->wait(); });
}

BatonError batonChannelPrefetch(BatonChannel channel, const BatonView *tensor,
                                void *stream) {
  return guard([&] {
    SharedPost post = use(channel).post(/*sends=*/false, tensor, stream);
    channel->queue.push_back(std::move(post));
  });
}

BatonError batonChannelTake(BatonChannel channel, void **data) {
  return guard([&] {
    std::deque<SharedPost> &queue = use(channel).queue;
    require(!queue.empty(),
            "the channel's queue is empty; prefetch before you take");
    queue.front()->wait();
    if (data)
      *data = queue.front()->data;
    queue.pop_front();
  });
}

BatonError batonTicketWait(BatonTicket ticket) {
  return guard([&] {
    require(ticket, "there is no ticket to wait for");
    ticket->post->wait();
  });
}

BatonError batonTicketPoll(BatonTicket ticket, int *isComplete) {
  return guard([&] {
    require(ticket && isComplete,
            "batonTicketPoll needs a ticket, and a place for the answer");
    *isComplete = ticket->post->poll();
  });
}

void batonTicketDestroy(BatonTicket ticket) { delete ticket; }
