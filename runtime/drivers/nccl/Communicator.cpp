// An NCCL communicator with a stream of its own.

#include "drivers/nccl/Communicator.h"
#include "common/Error.h"
#include "hal/Collectives.h"
#include "hal/Polling.h"

#include <algorithm>
#include <future>

using namespace baton;
using namespace baton::cuda;
using namespace std::chrono_literals;

constexpr auto kAbortLimit = 3s;
constexpr auto kCloseLimit = 30s;
/// Connecting takes seconds, however short the timeout for transfers is.
constexpr Clock::duration kLeastConnectLimit = 120s;

Communicator::Communicator(CudaDevice &device, Transport &host,
                           std::vector<int> ranks, std::string peers)
    : device(device), host(host), ranks(std::move(ranks)),
      peers(std::move(peers)), stream(device.getContext(), /*urgent=*/true) {}

void Communicator::check(ncclResult_t result) const {
  if (result != ncclSuccess && result != ncclInProgress)
    throw Error(Status::RunFailure, "NCCL failed between rank ", host.getRank(),
                " and ", peers, ": ", ncclGetErrorString(result),
                "; NCCL_DEBUG=WARN tells more");
}

bool Communicator::isReady() const {
  ncclResult_t state = ncclSuccess;
  check(ncclCommGetAsyncError(communicator, &state));
  check(state);
  return state == ncclSuccess;
}

void Communicator::await(Clock::duration limit,
                         const std::function<bool()> &done) const {
  if (!pollUntil(Clock::now() + limit, [&] {
        host.poll();
        return done();
      }))
    throw Error(Status::RunFailure, "rank ", host.getRank(), " has waited ",
                std::chrono::duration<double>(limit).count(),
                " s for NCCL to reach ", peers, "; NCCL_DEBUG=WARN tells more");
}

void Communicator::endGroup(ncclResult_t posted) {
  check(ncclGroupEnd());
  check(posted);
  // With NCCL_COMM_BLOCKING=0 the work may not be on the stream until then, and
  // a marker would pass it.
  await(device.getSetup().timeout, [&] { return isReady(); });
}

Clock::duration Communicator::getConnectLimit() const {
  return std::max(device.getSetup().timeout, kLeastConnectLimit);
}

void Communicator::awaitOnThread(std::function<ncclResult_t()> call) {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  std::packaged_task<ncclResult_t()> task([current, call = std::move(call)] {
    cuCtxSetCurrent(current);
    return call();
  });
  std::future<ncclResult_t> result = task.get_future();
  std::thread thread(std::move(task));
  try {
    await(getConnectLimit(),
          [&] { return result.wait_for(1ms) == std::future_status::ready; });
  } catch (...) {
    // NCCL cannot abort a communicator while a thread is in one of its calls.
    if (result.wait_for(kAbortLimit) != std::future_status::ready) {
      thread.detach();
      communicator = nullptr;
      device.getContext().abandon();
    } else {
      thread.join();
    }
    throw;
  }
  thread.join();
  check(result.get());
}

void Communicator::connect() {
  auto index = static_cast<int>(std::ranges::find(ranks, host.getRank()) -
                                ranks.begin());
  Collectives group(host);
  ncclUniqueId id;
  if (index == 0) {
    check(ncclGetUniqueId(&id));
    for (size_t other = 1; other < ranks.size(); ++other)
      group.send(ranks[other], {id.internal, sizeof id.internal});
  } else {
    group.receive(ranks[0]).copy(id.internal, sizeof id.internal);
  }
  auto made = std::make_shared<ncclComm_t>();
  try {
    awaitOnThread([made, id, index, count = static_cast<int>(ranks.size())] {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 1;
      return ncclCommInitRankConfig(made.get(), count, id, index, &config);
    });
    communicator = *made;
    await(getConnectLimit(), [&] { return isReady(); });
  } catch (...) {
    if (!device.getContext().isAbandoned())
      communicator = *made;
    abort();
    throw;
  }
}

void Communicator::touch(size_t scratchBytes, Calls calls) {
  Allocator &memory = device.getMemory();
  auto release = [&](std::byte *data) { memory.deallocate(data); };
  try {
    std::unique_ptr<std::byte, decltype(release)> scratch(
        memory.allocate(scratchBytes), release);
    if (!scratch)
      cuda::check(CUDA_ERROR_OUT_OF_MEMORY, "allocate memory to connect NCCL");
    awaitOnThread([calls = std::move(calls), comm = communicator,
                   on = stream.get(), data = scratch.get()] {
      ncclGroupStart();
      ncclResult_t posted = calls(comm, on, data);
      ncclResult_t ended = ncclGroupEnd();
      return posted == ncclSuccess || posted == ncclInProgress ? ended : posted;
    });
    await(getConnectLimit(), [&] { return isReady(); });
    SharedMarker touched = stream.mark();
    await(getConnectLimit(),
          [&] { return isReady() && touched->isComplete(); });
  } catch (...) {
    abort();
    throw;
  }
}

void Communicator::track(Transfer &transfer, uint64_t bytes, Channel channel,
                         int to, int from) {
  Pending &entry = pending.emplace_back();
  entry.transfer = &transfer;
  entry.done = stream.mark();
  entry.ownBytes = entry.theirBytes = bytes;
  auto address = [&](Transfer &size, int peer, uint64_t &value) {
    size.peer = peer;
    size.channel = channel;
    size.data = reinterpret_cast<std::byte *>(&value);
    size.bytes = sizeof value;
    size.complete = peer < 0;
    return peer >= 0;
  };
  if (address(entry.sent, to, entry.ownBytes))
    host.send(entry.sent);
  if (address(entry.received, from, entry.theirBytes))
    host.receive(entry.received);
}

void Communicator::poll() {
  // Even with none pending, since a transfer that is queued can still fail.
  if (!communicator || !isReady())
    return;
  for (; !pending.empty() && pending.front().sent.complete &&
         pending.front().received.complete;
       pending.pop_front()) {
    Pending &entry = pending.front();
    Transfer &transfer = *entry.transfer;
    transfer.matched = entry.ownBytes == entry.theirBytes;
    transfer.sentBytes = entry.theirBytes;
    if (!transfer.matched)
      transfer.completedAt = Clock::now();
    else if (transfer.mayBeQueued)
      transfer.queuedEnd = entry.done;
    else if (entry.done->isComplete())
      transfer.completedAt = entry.done->getTime();
    else
      return;
    transfer.complete = true;
  }
}

Communicator::~Communicator() {
  if (!communicator)
    return;
  // Either call can hang, so it gets a thread that can be left behind.
  Context &context = device.getContext();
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
