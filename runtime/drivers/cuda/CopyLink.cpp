// Links two ranks of one process by copies on the device.
//
// Whichever end of a message is posted second queues the copy, so no stream
// ever waits for a rank that has yet to arrive.

#include "drivers/cuda/Link.h"

using namespace baton;
using namespace baton::cuda;

namespace {
struct Message {
  struct End {
    std::byte *data = nullptr;
    size_t bytes = 0;
    SharedMarker ready;
  };
  End source;
  End destination;
  SharedMarker copied;
};
} // namespace

struct cuda::Mailbox {
  /// Guards the messages too.
  std::mutex mutex;
  Recycler recycler;
  /// All posted by the same end.
  std::pmr::deque<std::shared_ptr<Message>> unmatched{&recycler};
  bool aborted = false;
};

namespace {
class CopyLink final : public Link {
public:
  CopyLink(const LinkEnd &end, std::shared_ptr<Mailbox> mailbox)
      : end(end), mailbox(std::move(mailbox)), stream(end.device.getContext()) {
  }

  void post(Transfer &transfer) override {
    SharedMarker ready = end.device.markCompute();
    std::scoped_lock lock(mailbox->mutex);
    auto &unmatched = mailbox->unmatched;
    auto ownEnd = end.sends ? &Message::source : &Message::destination;
    bool isFirst = unmatched.empty() || (*unmatched.front().*ownEnd).ready;
    if (isFirst)
      unmatched.push_back(
          std::allocate_shared<Message>(unmatched.get_allocator()));
    std::shared_ptr<Message> message =
        isFirst ? unmatched.back() : unmatched.front();
    *message.*ownEnd = {transfer.data, transfer.bytes, ready};
    pending.emplace_back(&transfer, message);
    if (isFirst)
      return;
    unmatched.pop_front();
    if (!mailbox->aborted)
      startCopy(*message);
  }

  void poll() override {
    std::scoped_lock lock(mailbox->mutex);
    for (; !pending.empty(); pending.pop_front()) {
      auto &[transfer, message] = pending.front();
      if (!message->copied ||
          !(transfer->mayBeQueued || message->copied->isComplete()))
        return;
      transfer->matched =
          end.sends || message->source.bytes == message->destination.bytes;
      transfer->sentBytes = message->source.bytes;
      if (transfer->mayBeQueued) {
        // One of this rank's own, since the other's may not outlive the links.
        stream.waitFor(message->copied);
        transfer->queuedEnd = stream.mark();
      } else {
        transfer->completedAt = message->copied->getTime();
      }
      transfer->complete = true;
    }
  }

  void abort() noexcept override {
    std::scoped_lock lock(mailbox->mutex);
    mailbox->aborted = true;
  }

private:
  void startCopy(Message &message) {
    const auto &[source, destination, copied] = message;
    stream.waitFor(source.ready);
    stream.waitFor(destination.ready);
    if (source.bytes == destination.bytes && source.bytes > 0)
      check(cuMemcpyAsync(toAddress(destination.data), toAddress(source.data),
                          source.bytes, stream.get()),
            "copy between ranks");
    message.copied = stream.mark();
  }

  LinkEnd end;
  std::shared_ptr<Mailbox> mailbox;
  std::pmr::deque<std::pair<Transfer *, std::shared_ptr<Message>>> pending{
      &mailbox->recycler};
  Stream stream;
};
} // namespace

std::shared_ptr<Mailbox> cuda::makeMailbox() {
  return std::make_shared<Mailbox>();
}

std::unique_ptr<Link> cuda::makeCopyLink(const LinkEnd &end,
                                         std::shared_ptr<Mailbox> mailbox) {
  return std::make_unique<CopyLink>(end, std::move(mailbox));
}
