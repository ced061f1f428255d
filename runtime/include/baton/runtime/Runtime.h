// The runtime's C interface for C++: handles have owners, and errors are
// thrown.

#ifndef BATON_RUNTIME_RUNTIME_H
#define BATON_RUNTIME_RUNTIME_H

#include "baton/runtime/chain.h"
#include "baton/runtime/channel.h"
#include "baton/runtime/offload.h"

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

namespace baton::runtime {

struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void check(BatonError error) {
  std::unique_ptr<BatonErrorData, void (*)(BatonError)> owner(
      error, batonErrorDestroy);
  if (error)
    throw Failure(batonErrorGetMessage(error));
}

inline void yield(const char *schedule = nullptr) { batonYield(schedule); }

class Ring {
public:
  explicit Ring(const BatonRingOptions &options) : size(options.members) {
    BatonRing made = nullptr;
    check(batonRingCreate(&options, &made));
    ring.reset(made);
  }

  /// Calls `body` with each member's number. The first exception to leave a
  /// member is thrown again, as it is, once all have ended.
  template <typename Body>
  void run(Body body) {
    run(std::move(body), size);
  }
  template <typename Body>
  void run(Body body, size_t count) {
    struct Shared {
      Body &body;
      std::exception_ptr failure;
    } shared{body, nullptr};
    std::vector<void *> contexts(count, &shared);
    check(batonRingRun(
        ring.get(),
        [](size_t member, void *context) -> BatonError {
          auto &[call, failure] = *static_cast<Shared *>(context);
          try {
            call(member);
          } catch (...) {
            failure = failure ? failure : std::current_exception();
          }
          return nullptr;
        },
        contexts.data(), count));
    if (shared.failure)
      std::rethrow_exception(shared.failure);
  }

private:
  size_t size;
  std::unique_ptr<BatonRingData, void (*)(BatonRing)> ring{nullptr,
                                                           batonRingDestroy};
};

class Ticket {
public:
  explicit Ticket(BatonTicket ticket) : ticket(ticket, batonTicketDestroy) {}

  void wait() { check(batonTicketWait(ticket.get())); }
  bool isComplete() {
    int complete = 0;
    check(batonTicketPoll(ticket.get(), &complete));
    return complete != 0;
  }

private:
  std::unique_ptr<BatonTicketData, void (*)(BatonTicket)> ticket;
};

class Channel {
public:
  explicit Channel(double timeoutSeconds = 0) {
    BatonChannel made = nullptr;
    check(batonChannelCreate(timeoutSeconds, &made));
    channel.reset(made);
  }

  static void setUpThreads(std::vector<Channel> &channels) {
    std::vector<BatonChannel> handles;
    handles.reserve(channels.size());
    for (Channel &each : channels)
      handles.push_back(each.get());
    check(batonChannelSetUpThreads(handles.data(),
                                   static_cast<int>(handles.size())));
  }
  void setUpMpi(const void *communicator) {
    check(batonChannelSetUpMpi(get(), communicator));
  }
  void setUpNccl(void *communicator) {
    check(batonChannelSetUpNccl(get(), communicator));
  }

  Ticket send(const BatonView &tensor, void *stream = nullptr) {
    BatonTicket ticket = nullptr;
    check(batonChannelSend(get(), &tensor, stream, &ticket));
    return Ticket(ticket);
  }
  Ticket receiveAsync(const BatonView &tensor, void *stream = nullptr) {
    BatonTicket ticket = nullptr;
    check(batonChannelReceiveAsync(get(), &tensor, stream, &ticket));
    return Ticket(ticket);
  }
  void receive(const BatonView &tensor, void *stream = nullptr) {
    check(batonChannelReceive(get(), &tensor, stream));
  }
  void prefetch(const BatonView &tensor, void *stream = nullptr) {
    check(batonChannelPrefetch(get(), &tensor, stream));
  }
  void *take() {
    void *data = nullptr;
    check(batonChannelTake(get(), &data));
    return data;
  }

  BatonChannel get() { return channel.get(); }

private:
  std::unique_ptr<BatonChannelData, void (*)(BatonChannel)> channel{
      nullptr, batonChannelDestroy};
};

class OffloadTicket {
public:
  explicit OffloadTicket(BatonOffloadTicket ticket)
      : ticket(ticket, batonOffloadTicketDestroy) {}

  void wait() { check(batonOffloadTicketWait(ticket.get())); }
  bool isComplete() {
    int complete = 0;
    check(batonOffloadTicketPoll(ticket.get(), &complete));
    return complete != 0;
  }
  BatonView get(const char *key) {
    BatonView copy{};
    check(batonOffloadTicketGet(ticket.get(), key, &copy));
    return copy;
  }

private:
  std::unique_ptr<BatonOffloadTicketData, void (*)(BatonOffloadTicket)> ticket;
};

class Offloader {
public:
  using Tensors = std::span<const BatonNamedTensor>;
  using Completion = std::function<void(Tensors copies)>;

  explicit Offloader(const BatonOffloaderOptions &options = {}) {
    BatonOffloader made = nullptr;
    check(batonOffloaderCreate(&options, &made));
    offloader.reset(made);
  }

  /// `sources` is kept until the tensors have been read. What `complete` throws
  /// reaches whoever waits, as a Failure.
  OffloadTicket offload(Tensors tensors, std::shared_ptr<void> sources = {},
                        Completion complete = {}) {
    struct Held {
      std::shared_ptr<void> sources;
      Completion complete;
    };
    auto held =
        std::make_unique<Held>(Held{std::move(sources), std::move(complete)});
    BatonOffloadCallbacks callbacks{};
    callbacks.context = held.get();
    callbacks.release = [](void *context) {
      static_cast<Held *>(context)->sources.reset();
    };
    callbacks.complete = [](void *context, const BatonNamedTensor *copies,
                            size_t count) -> BatonError {
      try {
        if (const Completion &call = static_cast<Held *>(context)->complete)
          call({copies, count});
        return nullptr;
      } catch (const std::exception &error) {
        return batonErrorCreate(error.what());
      }
    };
    callbacks.destroy = [](void *context) {
      delete static_cast<Held *>(context);
    };
    BatonOffloadTicket ticket = nullptr;
    check(batonOffload(offloader.get(), tensors.data(), tensors.size(),
                       &callbacks, &ticket));
    (void)held.release();
    return OffloadTicket(ticket);
  }

  void waitKey(const char *key) {
    check(batonOffloaderWaitKey(offloader.get(), key));
  }
  void drain() { check(batonOffloaderDrain(offloader.get())); }
  bool isPinned() const { return batonOffloaderIsPinned(offloader.get()) != 0; }

private:
  std::unique_ptr<BatonOffloaderData, void (*)(BatonOffloader)> offloader{
      nullptr, batonOffloaderDestroy};
};

} // namespace baton::runtime

#endif // BATON_RUNTIME_RUNTIME_H
