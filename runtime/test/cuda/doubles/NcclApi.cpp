// NCCL's calls among up to eight ranks, which may be threads or
// processes. Nothing is buffered, and a communicator that does not block
// enqueues nothing when it is asked to.

#include "Gpu.h"
#include "Reductions.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <memory>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

using namespace doubles;

namespace {
constexpr int kMaxRanks = 8;
/// From this size a collective takes another algorithm.
constexpr size_t kLeastRingBytes = size_t{64} << 10;

/// The messages from one rank to another.
struct Wire {
  std::atomic<uint64_t> receivesStarted;
  std::atomic<size_t> wanted;
  std::atomic<bool> isReceiveGrouped;
  std::atomic<size_t> filled;
  std::array<std::byte, 1 << 16> chunk;
};

/// In memory that all ranks map, and that starts as zeros.
struct Shared {
  /// Each rank's GPU, plus one.
  std::array<std::atomic<int>, kMaxRanks> gpus;
  std::array<std::array<Wire, kMaxRanks>, kMaxRanks> wires;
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
  bool isGrouped;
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
  int size = 0;
  bool blocks = false;
  /// For each peer: of receives, and of sends.
  std::array<std::array<uint64_t, 2>, kMaxRanks> counts{};
  /// The kinds of call that have connected.
  std::set<std::string> connected;
  std::vector<Call> late;
};

static thread_local int groupDepth = 0;
static thread_local std::vector<Call> grouped;

using Step = std::function<bool()>;

static Step together(std::vector<Step> steps) {
  return [steps = std::move(steps)]() mutable {
    std::erase_if(steps, [](Step &step) { return step(); });
    return steps.empty();
  };
}

static void enqueueLate(ncclComm_t communicator) {
  for (Call &call : std::exchange(communicator->late, {}))
    enqueue(call.stream, std::move(call.work));
}

bool Message::step() {
  if (connection->aborted)
    return true;
  // The first messages only connect, so the faults wait for the third.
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
    if (moved == 0 && wire.isReceiveGrouped != isGrouped)
      breach("a call is grouped on one side and not on the other");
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
    wire.isReceiveGrouped = isGrouped;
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
  if (ranks > kMaxRanks)
    breach("only communicators of a few ranks are simulated");
  // This leaves the other ranks waiting for it.
  if (rank == 0 && hasFault("connect-fails"))
    return ncclSystemError;
  while (hasFault("connect-fails")) {
    held = {};
    pause();
  }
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
  (*communicator)->size = ranks;
  const char *forced = std::getenv("NCCL_COMM_BLOCKING");
  (*communicator)->blocks =
      forced ? *forced == '1' : !config || config->blocking != 0;
  log("make a communicator");
  held.unlock();
  ncclResult_t state = ncclInProgress;
  for (; (*communicator)->blocks && state == ncclInProgress;
       std::this_thread::yield())
    ncclCommGetAsyncError(*communicator, &state);
  return state;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator,
                                   ncclResult_t *state) {
  auto held = lock();
  advance();
  auto &all = communicator->connection->shared->gpus;
  std::set<int> gpus(all.begin(), all.begin() + communicator->size);
  *state = ncclInProgress;
  if (gpus.contains(0) || (!communicator->late.empty() && draw(3) > 0))
    return ncclSuccess;
  if (std::string &name = communicator->name; !name.empty())
    shm_unlink(std::exchange(name, "").c_str());
  enqueueLate(communicator);
  *state = std::ssize(gpus) < communicator->size
               ? ncclInvalidUsage
               : communicator->connection->error;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int ranks,
                              ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(communicator, ranks, id, rank, nullptr);
}

ncclResult_t ncclGroupStart() {
  ++groupDepth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--groupDepth > 0)
    return ncclSuccess;
  auto held = lock();
  // A group's calls on one stream make progress together.
  std::set<ncclComm_t> used;
  for (Call &call : std::exchange(grouped, {})) {
    used.insert(call.communicator);
    std::vector<Call> &late = call.communicator->late;
    if (late.empty() || late.back().stream != call.stream)
      late.push_back(std::move(call));
    else
      late.back().work.step = together({late.back().work.step, call.work.step});
  }
  if (std::ranges::all_of(used, &ncclComm::blocks)) {
    std::ranges::for_each(used, enqueueLate);
    return ncclSuccess;
  }
  log("start a thread for a call");
  return ncclInProgress;
}

static ncclResult_t post(const std::string &kind, ncclComm_t communicator,
                         CUstream stream, Step step) {
  if (!communicator->name.empty() || !communicator->late.empty())
    breach("a communicator is used while its last call is in progress");
  if (stream->captured)
    breach("a transfer is captured in a graph");
  CUctx_st &context = requireContext();
  // Only a run's calls tie a GPU to a thread. Before, another may take over
  // once the last one's transfers have ended.
  std::thread::id self = std::this_thread::get_id();
  std::thread::id last = std::exchange(context.ncclThread, self);
  if (last != self &&
      (hasPendingTransfer(context) ||
       (context.running.contains(last) && !hasFault("embedded"))))
    breach("two threads issue NCCL calls on one GPU");
  if (!communicator->connected.insert(kind).second)
    beginRun();
  else
    block("the first " + kind);
  log(kind);
  ncclGroupStart();
  grouped.push_back(
      {communicator, stream, Work{std::move(step), /*isTransfer=*/true}});
  return ncclGroupEnd();
}

static Step makeMessage(bool sends, const void *data, size_t bytes, int peer,
                        ncclComm_t communicator) {
  const std::shared_ptr<Connection> &connection = communicator->connection;
  int rank = communicator->rank;
  Message message{
      connection,
      connection->shared->wires.at(sends ? rank : peer).at(sends ? peer : rank),
      sends,
      communicator->counts.at(peer)[sends]++,
      reinterpret_cast<CUdeviceptr>(data),
      bytes,
      groupDepth > 0};
  return [message]() mutable { return message.step(); };
}

static ncclResult_t postMessage(bool sends, const void *data, size_t count,
                                ncclDataType_t type, int peer,
                                ncclComm_t communicator, CUstream stream) {
  auto held = lock();
  if (type != ncclInt8 || peer < 0 || peer >= communicator->size)
    return ncclInvalidArgument;
  return post((sends ? "ncclSend to " : "ncclRecv from ") +
                  std::to_string(peer),
              communicator, stream,
              makeMessage(sends, data, count, peer, communicator));
}

ncclResult_t ncclSend(const void *data, size_t count, ncclDataType_t type,
                      int peer, ncclComm_t communicator, cudaStream_t stream) {
  return postMessage(true, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclRecv(void *data, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return postMessage(false, data, count, type, peer, communicator, stream);
}

static std::string addAlgorithm(const std::string &collective, size_t bytes) {
  return collective + (bytes < kLeastRingBytes ? " by tree" : " by ring");
}

/// Sends each rank the block at its `stride` in `from`, and gathers theirs.
static Step trade(const void *from, size_t stride, void *to, size_t bytes,
                  ncclComm_t communicator) {
  std::vector<Step> steps;
  for (int peer = 0; peer < communicator->size; ++peer) {
    steps.push_back(makeMessage(true,
                                static_cast<const char *>(from) + peer * stride,
                                bytes, peer, communicator));
    steps.push_back(makeMessage(false, static_cast<char *>(to) + peer * bytes,
                                bytes, peer, communicator));
  }
  return together(std::move(steps));
}

static ncclResult_t postReduction(bool scatters, const void *from, void *to,
                                  size_t count, ncclDataType_t type,
                                  ncclRedOp_t op, ncclComm_t communicator,
                                  CUstream stream) {
  auto held = lock();
  size_t bytes = count * getBytes(type);
  int ranks = communicator->size;
  void *terms = allocatePinned(bytes * ranks);
  Step gather = trade(from, scatters ? bytes : 0, terms, bytes, communicator);
  return post(
      addAlgorithm(scatters ? "ncclReduceScatter" : "ncclAllReduce", bytes),
      communicator, stream, [=]() mutable {
        if (!gather())
          return false;
        reduceBlocks(resolve(terms, bytes * ranks), ranks, resolve(to, bytes),
                     count, type, op);
        release(reinterpret_cast<CUdeviceptr>(terms));
        return true;
      });
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count,
                           ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t communicator, cudaStream_t stream) {
  return postReduction(false, from, to, count, type, op, communicator, stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count,
                               ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t communicator, cudaStream_t stream) {
  return postReduction(true, from, to, count, type, op, communicator, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count,
                           ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
  auto held = lock();
  return post(addAlgorithm("ncclAllGather", count * getBytes(type)),
              communicator, stream,
              trade(from, 0, to, count * getBytes(type), communicator));
}

ncclResult_t ncclCommCount(ncclComm_t communicator, int *count) {
  *count = communicator->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t communicator, int *rank) {
  *rank = communicator->rank;
  return ncclSuccess;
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
