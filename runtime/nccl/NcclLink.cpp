// The plugin that links two GPUs through NCCL.
//
// Each directed edge has a stream and a communicator of its own, so a receive
// that is posted early never holds up a send.

#include "core/Collectives.h"
#include "core/Error.h"
#include "core/Polling.h"
#include "cuda/Link.h"

#include <cstring>
#include <future>
#include <nccl.h>

using namespace baton;
using namespace baton::cuda;
using namespace std::chrono_literals;

constexpr auto kAbortLimit = 3s;
constexpr auto kCloseLimit = 30s;
/// Connecting takes seconds, however short the timeout for transfers is.
constexpr Clock::duration kLeastConnectLimit = 120s;

namespace {
class NcclLink final : public Link {
public:
  explicit NcclLink(const LinkEnd &end)
      : end(end), stream(end.device.getContext(), /*urgent=*/true),
        limit(end.device.getSetup().timeout) {}
  NcclLink(const NcclLink &) = delete;
  NcclLink &operator=(const NcclLink &) = delete;
  ~NcclLink() override;

  void connect();
  void post(Transfer &transfer) override;
  void poll() override;
  void abort() noexcept override { abortedAt = Clock::now(); }

private:
  struct Pending {
    Transfer *transfer = nullptr;
    SharedMarker done;
    /// NCCL compares no sizes, so the sender's goes through the host.
    uint64_t sentBytes = 0;
    Transfer size;
  };

  void check(ncclResult_t result) const;
  bool isReady() const;
  void await(const std::function<bool()> &done) const;
  SharedMarker enqueue(std::byte *data, size_t bytes);

  LinkEnd end;
  Stream stream;
  Clock::duration limit;
  ncclComm_t communicator = nullptr;
  std::deque<Pending> pending;
  std::optional<Clock::time_point> abortedAt;
};
} // namespace

void NcclLink::check(ncclResult_t result) const {
  if (result != ncclSuccess && result != ncclInProgress)
    throw Error(Status::RunFailure, "NCCL failed between rank ",
                end.host.getRank(), " and rank ", end.peer, ": ",
                ncclGetErrorString(result), "; NCCL_DEBUG=WARN tells more");
}

bool NcclLink::isReady() const {
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(communicator, &state));
  check(state);
  return state == ncclSuccess;
}

void NcclLink::await(const std::function<bool()> &done) const {
  if (!pollUntil(Clock::now() + limit, [&] {
        end.host.poll();
        return done();
      }))
    throw Error(Status::RunFailure, "rank ", end.host.getRank(), " has waited ",
                std::chrono::duration<double>(limit).count(),
                " s for NCCL to reach rank ", end.peer,
                "; NCCL_DEBUG=WARN tells more");
}

SharedMarker NcclLink::enqueue(std::byte *data, size_t bytes) {
  if (bytes > 0) {
    check(ncclGroupStart());
    ncclResult_t posted =
        end.sends
            ? ncclSend(data, bytes, ncclInt8, 1, communicator, stream.get())
            : ncclRecv(data, bytes, ncclInt8, 0, communicator, stream.get());
    check(ncclGroupEnd());
    check(posted);
    // Until then the work may not be on the stream, and a marker would pass it.
    await([&] { return isReady(); });
  }
  return stream.mark();
}

void NcclLink::connect() {
  Clock::duration transferLimit =
      std::exchange(limit, std::max(limit, kLeastConnectLimit));
  Collectives group(end.host);
  ncclUniqueId id;
  if (end.sends) {
    check(ncclGetUniqueId(&id));
    group.send(end.peer, {id.internal, sizeof id.internal});
  } else {
    group.receive(end.peer).copy(id.internal, sizeof id.internal);
  }
  Allocator &memory = end.device.getMemory();
  auto release = [&](std::byte *data) { memory.deallocate(data); };
  std::unique_ptr<std::byte, decltype(release)> scratch(memory.allocate(1),
                                                        release);
  if (!scratch)
    throw std::bad_alloc();

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  check(
      ncclCommInitRankConfig(&communicator, 2, id, end.sends ? 0 : 1, &config));
  await([&] { return isReady(); });
  SharedMarker touched = enqueue(scratch.get(), 1);
  await([&] { return isReady() && touched->isComplete(); });
  limit = transferLimit;
}

void NcclLink::post(Transfer &transfer) {
  Pending &entry = pending.emplace_back();
  entry.transfer = &transfer;
  entry.sentBytes = transfer.bytes;
  entry.size.peer = end.peer;
  entry.size.data = reinterpret_cast<std::byte *>(&entry.sentBytes);
  entry.size.bytes = sizeof entry.sentBytes;
  stream.waitFor(end.device.markCompute());
  entry.done = enqueue(transfer.data, transfer.bytes);
  end.sends ? end.host.send(entry.size) : end.host.receive(entry.size);
}

void NcclLink::poll() {
  if (pending.empty() || !isReady())
    return;
  for (; !pending.empty() && pending.front().size.complete;
       pending.pop_front()) {
    Pending &entry = pending.front();
    Transfer &transfer = *entry.transfer;
    transfer.matched = entry.sentBytes == transfer.bytes;
    if (transfer.matched && !entry.done->isComplete())
      return;
    transfer.completedAt =
        transfer.matched ? entry.done->getTime() : Clock::now();
    transfer.complete = true;
  }
}

NcclLink::~NcclLink() {
  if (!communicator)
    return;
  // Either call can hang, so it gets a thread that can be left behind.
  Context &context = end.device.getContext();
  auto close = abortedAt ? ncclCommAbort : ncclCommDestroy;
  std::packaged_task<void()> task(
      [close, closing = communicator] { close(closing); });
  std::future<void> closed = task.get_future();
  std::thread thread(std::move(task));
  Clock::time_point deadline =
      abortedAt ? std::max(*abortedAt + kAbortLimit, Clock::now() + 100ms)
                : Clock::now() + kCloseLimit;
  if (closed.wait_until(deadline) == std::future_status::ready) {
    thread.join();
    return;
  }
  thread.detach();
  context.abandon();
}

Link *batonCreateNcclLink(const LinkEnd &end) {
  auto link = std::make_unique<NcclLink>(end);
  try {
    link->connect();
  } catch (...) {
    link->abort();
    throw;
  }
  return link.release();
}
