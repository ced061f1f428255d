// A transport over a Python object whose sends and receives block.
//
// Each direction of each edge and channel is a *lane*, whose thread takes its
// transfers in order. That is what lets them progress while the rank computes.

#include "LinkTransport.h"
#include "common/Error.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <nanobind/stl/string.h>
#include <thread>
#include <utility>
#include <vector>

using namespace baton;

namespace {
/// It goes ahead of each message, and holds a short one.
struct Envelope {
  uint64_t bytes = 0;
  std::array<std::byte, 504> contents{};
};

class LinkTransport final : public Transport {
public:
  explicit LinkTransport(nb::object given)
      : link(std::move(given)), name(nb::cast<std::string>(link.attr("name"))),
        rank(nb::cast<int>(link.attr("rank"))),
        size(nb::cast<int>(link.attr("size"))) {}
  LinkTransport(const LinkTransport &) = delete;
  LinkTransport &operator=(const LinkTransport &) = delete;
  ~LinkTransport() override;

  std::string_view getName() const override { return name; }
  int getRank() const override { return rank; }
  int getSize() const override { return size; }

  void send(Transfer &transfer) override { post(transfer, /*sends=*/true); }
  void receive(Transfer &transfer) override { post(transfer, /*sends=*/false); }
  void poll() override {
    std::scoped_lock lock(mutex);
    throwIfAborted();
  }
  bool wait(Transfer &transfer, Clock::time_point deadline) override;
  void abort() noexcept override;

private:
  struct Lane {
    std::deque<Transfer *> waiting;
    std::condition_variable wake;
    std::thread thread;
  };

  void post(Transfer &transfer, bool sends);
  void drive(Lane &lane, bool sends);
  void move(Transfer &transfer, bool sends);
  void throwIfAborted() const {
    if (isAborted)
      throw PeerFailed(Status::RunFailure, cause);
  }

  nb::object link;
  std::string name;
  int rank;
  int size;

  /// Guards the rest. Whoever holds it does not wait for the GIL.
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::tuple<bool, int, Channel>, Lane> lanes;
  size_t busyLanes = 0;
  bool isAborted = false;
  std::string cause = "another rank has failed";
};
} // namespace

LinkTransport::~LinkTransport() {
  std::unique_lock lock(mutex);
  bool isIdle = busyLanes == 0;
  isAborted = true;
  for (auto &[key, lane] : lanes)
    lane.wake.notify_one();
  lock.unlock();
  if (!isIdle)
    abort();
  for (auto &[key, lane] : lanes)
    lane.thread.join();
  nb::gil_scoped_acquire held;
  link.reset();
}

void LinkTransport::post(Transfer &transfer, bool sends) {
  std::scoped_lock lock(mutex);
  throwIfAborted();
  Lane &lane = lanes[{sends, transfer.peer, transfer.channel}];
  if (!lane.thread.joinable())
    lane.thread = std::thread([this, &lane, sends] { drive(lane, sends); });
  lane.waiting.push_back(&transfer);
  lane.wake.notify_one();
}

void LinkTransport::move(Transfer &transfer, bool sends) {
  nb::gil_scoped_acquire held;
  auto call = [&](void *data, size_t bytes) {
    link.attr(sends ? "send" : "receive")(
        transfer.peer, static_cast<int>(transfer.channel),
        nb::steal(PyMemoryView_FromMemory(static_cast<char *>(data),
                                          static_cast<Py_ssize_t>(bytes),
                                          PyBUF_WRITE)));
  };
  Envelope envelope{transfer.bytes};
  bool isShort = transfer.bytes <= envelope.contents.size();
  if (sends && isShort)
    std::copy_n(transfer.data, transfer.bytes, envelope.contents.data());
  call(&envelope, sizeof envelope);
  transfer.sentBytes = envelope.bytes;
  transfer.matched = envelope.bytes == transfer.bytes;
  if (envelope.bytes > envelope.contents.size()) {
    std::vector<std::byte> discarded(transfer.matched ? 0 : envelope.bytes);
    call(transfer.matched ? transfer.data : discarded.data(), envelope.bytes);
  } else if (!sends && transfer.matched) {
    std::copy_n(envelope.contents.data(), transfer.bytes, transfer.data);
  }
}

void LinkTransport::drive(Lane &lane, bool sends) {
  std::unique_lock lock(mutex);
  while (true) {
    lane.wake.wait(lock, [&] { return isAborted || !lane.waiting.empty(); });
    if (isAborted)
      return;
    Transfer &transfer = *lane.waiting.front();
    lane.waiting.pop_front();
    ++busyLanes;
    lock.unlock();
    bool isLost = false;
    try {
      move(transfer, sends);
    } catch (const std::exception &) {
      isLost = true;
    }
    lock.lock();
    --busyLanes;
    if (isLost && !std::exchange(isAborted, true))
      cause = concat("rank ", rank, " lost its connection to rank ",
                     transfer.peer, ", which has ended or failed");
    transfer.completedAt = Clock::now();
    transfer.complete = !isLost;
    changed.notify_all();
  }
}

bool LinkTransport::wait(Transfer &transfer, Clock::time_point deadline) {
  std::unique_lock lock(mutex);
  changed.wait_until(lock, deadline,
                     [&] { return transfer.complete || isAborted; });
  if (transfer.complete || !isAborted)
    return transfer.complete;
  // The caller's transfers end with the exception, so no lane may keep one.
  lock.unlock();
  abort();
  throw PeerFailed(Status::RunFailure, cause);
}

void LinkTransport::abort() noexcept {
  std::unique_lock lock(mutex);
  isAborted = true;
  changed.notify_all();
  lock.unlock();
  {
    nb::gil_scoped_acquire held;
    if (!nb::steal(PyObject_CallMethod(link.ptr(), "close", nullptr))
             .is_valid())
      PyErr_WriteUnraisable(link.ptr());
  }
  lock.lock();
  changed.wait(lock, [&] { return busyLanes == 0; });
}

std::unique_ptr<Transport> python::makeLinkTransport(nb::object link) {
  return std::make_unique<LinkTransport>(std::move(link));
}
