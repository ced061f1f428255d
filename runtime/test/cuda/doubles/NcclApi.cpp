// NCCL's point-to-point calls between two ranks, which may be threads or
// processes. Nothing is buffered, and nothing is enqueued when it is asked for.

#include "Gpu.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <memory>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

using namespace doubles;

namespace {
/// The messages to one rank.
struct Wire {
  std::atomic<uint64_t> receivesStarted;
  std::atomic<size_t> wanted;
  std::atomic<size_t> filled;
  std::array<std::byte, 1 << 16> chunk;
};

/// In memory that both ranks map, and that starts as zeros.
struct Shared {
  /// Each rank's GPU, plus one.
  std::array<std::atomic<int>, 2> gpus;
  std::array<Wire, 2> wires;
};

struct Connection {
  std::shared_ptr<Shared> shared;
  bool aborted = false;
  ncclResult_t error = ncclSuccess;
};

struct Message {
  bool step();

  std::shared_ptr<Connection> connection;
  Wire &wire;
  bool sends;
  uint64_t number;
  CUdeviceptr data;
  size_t bytes;
  size_t moved = 0;
};

struct Call {
  ncclComm_t communicator;
  CUstream stream;
  Work work;
};
} // namespace

// NOLINTBEGIN(readability-identifier-naming): nccl.h names the API.
struct ncclComm {
  std::shared_ptr<Connection> connection = std::make_shared<Connection>();
  std::string name;
  int rank = 0;
  /// Of receives, and of sends.
  std::array<uint64_t, 2> counts{};
  std::vector<Call> late;
};

static thread_local int groupDepth = 0;
static thread_local std::vector<Call> grouped;

bool Message::step() {
  if (connection->aborted)
    return true;
  // The first message only connects, so the faults wait for the third.
  if (number >= 2 && (hasFault("nccl-error") || hasFault("nccl-hang"))) {
    if (hasFault("nccl-error"))
      connection->error = ncclRemoteError;
    return false;
  }
  if (sends) {
    // Sizes that differ are not reported; they hang.
    if (wire.receivesStarted <= number ||
        (moved == 0 && wire.wanted != bytes) || wire.filled > 0)
      return false;
    if (moved == bytes)
      return true;
    size_t count = std::min(bytes - moved, wire.chunk.size());
    std::memcpy(wire.chunk.data(), resolve(data + moved, count), count);
    moved += count;
    wire.filled = count;
    return false;
  }
  if (wire.receivesStarted <= number) {
    std::memset(resolve(data, bytes), 0xff, bytes);
    wire.wanted = bytes;
    wire.receivesStarted = number + 1;
  }
  if (size_t count = wire.filled) {
    std::memcpy(resolve(data + moved, count), wire.chunk.data(), count);
    moved += count;
    wire.filled = 0;
  }
  return moved == bytes;
}

const char *ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError
             ? "remote process exited or there was a network error"
             : "invalid usage";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  *id = {};
  std::snprintf(
      id->internal, sizeof id->internal, "/baton-double-%d-%lld", gettid(),
      static_cast<long long>(
          std::chrono::steady_clock::now().time_since_epoch().count()));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *communicator, int ranks,
                                    ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  auto held = lock();
  block("ncclCommInitRankConfig");
  if (ranks != 2 || !config || config->blocking != 0)
    breach("only non-blocking communicators of two ranks are simulated");
  int file = shm_open(id.internal, O_CREAT | O_RDWR, 0600);
  if (file < 0 || ftruncate(file, sizeof(Shared)) != 0)
    return ncclSystemError;
  auto *shared = static_cast<Shared *>(mmap(
      nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
  shared->gpus.at(rank) = requireContext().ordinal + 1;
  *communicator = new ncclComm;
  (*communicator)->connection->shared.reset(shared, [](Shared *mapped) {
    munmap(mapped, sizeof(Shared));
  });
  (*communicator)->name = id.internal;
  (*communicator)->rank = rank;
  log("make a communicator");
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator,
                                   ncclResult_t *state) {
  auto held = lock();
  advance();
  auto &gpus = communicator->connection->shared->gpus;
  *state = ncclInProgress;
  if (gpus[0] == 0 || gpus[1] == 0 ||
      (!communicator->late.empty() && draw(3) > 0))
    return ncclSuccess;
  if (std::string &name = communicator->name; !name.empty())
    shm_unlink(std::exchange(name, "").c_str());
  for (Call &call : std::exchange(communicator->late, {}))
    enqueue(call.stream, std::move(call.work));
  *state =
      gpus[0] == gpus[1] ? ncclInvalidUsage : communicator->connection->error;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--groupDepth > 0)
    return ncclSuccess;
  for (Call &call : std::exchange(grouped, {}))
    call.communicator->late.push_back(std::move(call));
  return ncclInProgress;
}

static ncclResult_t post(bool sends, const void *data, size_t count,
                         ncclDataType_t type, int peer, ncclComm_t communicator,
                         CUstream stream) {
  auto held = lock();
  if (type != ncclInt8 || peer != 1 - communicator->rank)
    return ncclInvalidArgument;
  if (!communicator->name.empty() || !communicator->late.empty())
    breach("a communicator is used while its last call is in progress");
  if (stream->captured)
    breach("a transfer is captured in a graph");
  CUctx_st &context = requireContext();
  if (context.ncclThread == std::thread::id())
    context.ncclThread = std::this_thread::get_id();
  if (context.ncclThread != std::this_thread::get_id())
    breach("two threads issue NCCL calls on one GPU");
  uint64_t number = communicator->counts[sends]++;
  if (number == 0)
    block("the first transfer with a peer");
  else
    context.running = true;

  const std::shared_ptr<Connection> &connection = communicator->connection;
  Message message{connection,
                  connection->shared->wires[sends ? peer : communicator->rank],
                  sends,
                  number,
                  reinterpret_cast<CUdeviceptr>(data),
                  count};
  ncclGroupStart();
  grouped.push_back({communicator, stream,
                     Work{[message]() mutable { return message.step(); },
                          /*isTransfer=*/true}});
  return ncclGroupEnd();
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t communicator, cudaStream_t stream) {
  return post(true, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return post(false, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  auto held = lock();
  if (!communicator->name.empty())
    shm_unlink(communicator->name.c_str());
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  log("abort a communicator");
  while (hasFault("abort-hangs"))
    pause();
  auto held = lock();
  communicator->connection->aborted = true;
  return ncclCommDestroy(communicator);
}
// NOLINTEND(readability-identifier-naming)
