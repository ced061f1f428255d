// The plugin that connects ranks that are MPI processes.

#include "core/Error.h"
#include "core/Plugins.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <mpi.h>
#include <mutex>
#include <thread>
#include <vector>

using namespace baton;
using namespace std::chrono_literals;

/// MPI moves nothing unless it is called, so a thread calls it this often while
/// the rank computes.
constexpr auto kProgressInterval = 500us;
/// A rank that has waited this long polls between short sleeps.
constexpr auto kBusyWaitLimit = 20ms;

/// MPI's counts are ints, so a large message goes in chunks.
static size_t getChunkBytes() {
  const char *setting = std::getenv("BATON_MPI_CHUNK_BYTES");
  size_t bytes = setting ? std::strtoull(setting, nullptr, 10) : 0;
  return bytes > 0 && bytes < 1 << 30 ? bytes : 1 << 30;
}

static std::string describeError(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.substr(0, length);
}

namespace {
class MpiTransport final : public Transport {
public:
  MpiTransport() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED)
      throw Error(Status::RunFailure,
                  "this MPI library does not support MPI_THREAD_SERIALIZED");
    MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    progressThread = std::thread([this] { driveProgress(); });
  }
  MpiTransport(const MpiTransport &) = delete;
  MpiTransport &operator=(const MpiTransport &) = delete;

  ~MpiTransport() override {
    {
      std::scoped_lock lock(mutex);
      closing = true;
    }
    wake.notify_all();
    progressThread.join();
    if (aborted)
      MPI_Abort(MPI_COMM_WORLD, static_cast<int>(Status::RunFailure));
    MPI_Comm_free(&communicator);
    MPI_Finalize();
  }

  std::string_view getName() const override { return "mpi"; }
  int getRank() const override { return rank; }
  int getSize() const override { return size; }

  void send(Transfer &transfer) override { post(transfer, /*sends=*/true); }
  void receive(Transfer &transfer) override { post(transfer, /*sends=*/false); }

  bool wait(Transfer &transfer, Clock::time_point deadline) override {
    for (Clock::time_point start = Clock::now(); !transfer.complete;) {
      {
        std::scoped_lock lock(mutex);
        poll();
        throwIfAborted();
      }
      Clock::time_point now = Clock::now();
      if (transfer.complete)
        break;
      if (now > deadline)
        return false;
      if (now - start > kBusyWaitLimit)
        std::this_thread::sleep_for(50us);
      else
        std::this_thread::yield();
    }
    return true;
  }

  void abort() noexcept override {
    std::scoped_lock lock(mutex);
    aborted = true;
  }

private:
  struct Pending {
    Transfer *transfer;
    bool sends;
    std::vector<MPI_Request> chunks;
    size_t chunksDone = 0;
  };

  int getCount(const Transfer &transfer, size_t chunk) const {
    return static_cast<int>(
        std::min(chunkBytes, transfer.bytes - chunk * chunkBytes));
  }

  void check(int code, const Transfer &transfer) {
    if (code == MPI_SUCCESS || aborted)
      return;
    aborted = true;
    failure = concat("rank ", rank, " lost its connection to rank ",
                     transfer.peer, ": ", describeError(code));
  }

  void throwIfAborted() const {
    if (aborted && failure.empty())
      throw PeerFailed();
    if (aborted)
      throw Error(Status::RunFailure, failure);
  }

  void post(Transfer &transfer, bool sends) {
    std::scoped_lock lock(mutex);
    throwIfAborted();
    // The last chunk is short, or even empty, so that two different sizes
    // always differ in some chunk.
    Pending &entry = pending.emplace_back(
        Pending{&transfer, sends,
                std::vector<MPI_Request>(transfer.bytes / chunkBytes + 1)});
    auto tag = static_cast<int>(transfer.channel);
    for (size_t i = 0; i < entry.chunks.size(); ++i) {
      std::byte *data = transfer.data + i * chunkBytes;
      // A synchronous send, because buffering would hide deadlocks.
      check(sends
                ? MPI_Issend(data, getCount(transfer, i), MPI_BYTE,
                             transfer.peer, tag, communicator, &entry.chunks[i])
                : MPI_Irecv(data, getCount(transfer, i), MPI_BYTE,
                            transfer.peer, tag, communicator, &entry.chunks[i]),
            transfer);
      throwIfAborted();
    }
    if (parked)
      wake.notify_all();
  }

  bool isFinished(Pending &entry) {
    Transfer &transfer = *entry.transfer;
    for (size_t &i = entry.chunksDone; i < entry.chunks.size(); ++i) {
      int done = 0;
      MPI_Status status;
      int code = MPI_Test(&entry.chunks[i], &done, &status);
      int kind = MPI_SUCCESS;
      MPI_Error_class(code, &kind);
      int count = 0;
      if (kind == MPI_SUCCESS && done && !entry.sends) {
        MPI_Get_count(&status, MPI_BYTE, &count);
        transfer.matched = count == getCount(transfer, i);
      }
      transfer.matched &= kind != MPI_ERR_TRUNCATE;
      if (!transfer.matched)
        return true;
      check(code, transfer);
      if (!done || aborted)
        return false;
    }
    return true;
  }

  /// With the mutex held.
  void poll() {
    pending.remove_if([&](Pending &entry) {
      if (aborted || !isFinished(entry))
        return false;
      entry.transfer->completedAt = Clock::now();
      entry.transfer->complete = true;
      return true;
    });
  }

  void driveProgress() {
    std::unique_lock lock(mutex);
    // Parking at once would make every post pay for a wake-up.
    for (int idlePolls = 0; !closing;) {
      idlePolls = pending.empty() ? idlePolls + 1 : 0;
      parked = idlePolls > 100;
      if (parked)
        wake.wait(lock);
      else
        wake.wait_for(lock, kProgressInterval);
      poll();
    }
  }

  MPI_Comm communicator = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  size_t chunkBytes = getChunkBytes();

  /// Guards MPI, and everything below.
  std::mutex mutex;
  std::condition_variable wake;
  std::list<Pending> pending;
  std::string failure;
  bool aborted = false;
  bool parked = false;
  bool closing = false;
  std::thread progressThread;
};
} // namespace

Transport *batonCreateMpiTransport() { return new MpiTransport; }
