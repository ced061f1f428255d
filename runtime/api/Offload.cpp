// The offloader of the C interface.

#include "api/Boundary.h"
#include "api/OffloadQueue.h"

#include <algorithm>

using namespace baton;

struct BatonOffloaderData {
  std::shared_ptr<OffloadQueue> queue;
};

struct BatonOffloadTicketData {
  std::shared_ptr<OffloadQueue> queue;
  OffloadQueue::SharedOffload offload;
};

#undef batonOffloaderCreate
BatonError batonOffloaderCreate(const BatonOffloaderOptions *options,
                                BatonOffloader *offloader) {
  return batonOffloaderCreateSized(
      BATON_SIZE_UP_TO(BatonOffloaderOptions, timeoutSeconds), options,
      offloader);
}

BatonError batonOffloaderCreateSized(size_t optionsBytes,
                                     const BatonOffloaderOptions *options,
                                     BatonOffloader *offloader) {
  return guard([&] {
    require(offloader, "batonOffloaderCreate needs a place for the offloader");
    *offloader = new BatonOffloaderData{
        std::make_shared<OffloadQueue>(readOptions(options, optionsBytes))};
  });
}

void batonOffloaderDestroy(BatonOffloader offloader) {
  if (offloader)
    batonErrorDestroy(guard([&] { offloader->queue->close(); }));
  delete offloader;
}

int batonOffloaderIsPinned(BatonOffloader offloader) {
  return offloader && offloader->queue->isPinned();
}

BatonError batonOffload(BatonOffloader offloader,
                        const BatonNamedTensor *tensors, size_t count,
                        const BatonOffloadCallbacks *callbacks,
                        BatonOffloadTicket *ticket) {
  return guard([&] {
    require(offloader && (tensors || count == 0),
            "batonOffload needs an offloader and its tensors");
    auto made = std::make_unique<BatonOffloadTicketData>();
    made->queue = offloader->queue;
    made->offload = made->queue->start(
        {tensors, count}, callbacks ? *callbacks : BatonOffloadCallbacks{});
    if (ticket)
      *ticket = made.release();
    else
      OffloadQueue::dropTicket(*made->offload);
  });
}

BatonError batonOffloaderWaitKey(BatonOffloader offloader, const char *key) {
  return guard([&] {
    require(offloader && key,
            "batonOffloaderWaitKey needs an offloader and a key");
    offloader->queue->drain(key);
  });
}

BatonError batonOffloaderDrain(BatonOffloader offloader) {
  return guard([&] {
    require(offloader, "batonOffloaderDrain needs an offloader");
    offloader->queue->drain(nullptr);
  });
}

BatonError batonOffloadTicketPoll(BatonOffloadTicket ticket, int *isComplete) {
  return guard([&] {
    require(ticket && isComplete,
            "batonOffloadTicketPoll needs a ticket, and a place for its state");
    // One that has failed is over too.
    *isComplete = 1;
    *isComplete = ticket->queue->poll(ticket->offload);
  });
}

BatonError batonOffloadTicketWait(BatonOffloadTicket ticket) {
  return guard([&] {
    require(ticket, "batonOffloadTicketWait needs a ticket");
    ticket->queue->wait(ticket->offload);
  });
}

BatonError batonOffloadTicketGet(BatonOffloadTicket ticket, const char *key,
                                 BatonView *copy) {
  return guard([&] {
    require(ticket && key && copy, "batonOffloadTicketGet needs a ticket, a "
                                   "key, and a place for the copy");
    ticket->queue->wait(ticket->offload);
    const auto &items = ticket->offload->items;
    auto item =
        std::ranges::find(items, key, &OffloadQueue::Offload::Item::key);
    if (item == items.end())
      throw Error(Status::WrongUsage, "this offload has no key \"", key, "\"");
    *copy = ticket->queue->getCopy(*item);
  });
}

void batonOffloadTicketDestroy(BatonOffloadTicket ticket) {
  if (ticket)
    OffloadQueue::dropTicket(*ticket->offload);
  delete ticket;
}
