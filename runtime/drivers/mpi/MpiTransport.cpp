// The plugin that connects ranks that are MPI processes.

#include "common/Error.h"
#include "common/Recycler.h"
#include "hal/Plugins.h"
#include "hal/Polling.h"

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mpi.h>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

using namespace baton;
using namespace std::chrono_literals;

/// MPI moves nothing unless it is called, so a thread calls it this often while
/// the rank computes.
constexpr auto kProgressInterval = 500us;

/// A rank that has waited so long asks its peer for a sign of life, and an idle
/// one looks so often for such a question.
constexpr auto kPingInterval = 200ms;
/// Past the channels' tags.
constexpr int kPingTag = 100;
constexpr int kFailureTag = 101;
/// How long a rank that has failed waits for the others to let go.
constexpr auto kFarewellLimit = 3s;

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
    join(MPI_COMM_WORLD, /*mayUseThread=*/true);
  }
  /// MPI stays the caller's, who may be calling it at any time.
  MpiTransport(MPI_Comm adopted, bool sharesFailure)
      : ownsMpi(false), sharesFailure(sharesFailure) {
    int initialised = 0;
    int provided = 0;
    MPI_Initialized(&initialised);
    if (!initialised || adopted == MPI_COMM_NULL)
      throw Error(Status::WrongUsage,
                  "initialise MPI, and pass a communicator that is not null");
    MPI_Query_thread(&provided);
    join(adopted, provided == MPI_THREAD_MULTIPLE);
  }
  MpiTransport(const MpiTransport &) = delete;
  MpiTransport &operator=(const MpiTransport &) = delete;

  ~MpiTransport() override {
    {
      std::scoped_lock lock(mutex);
      closing = true;
    }
    wake.notify_all();
    if (progressThread.joinable())
      progressThread.join();
    if (aborted && ownsMpi)
      MPI_Abort(MPI_COMM_WORLD, static_cast<int>(Status::RunFailure));
    for (auto &[peer, question] : pings)
      if (question.first != MPI_REQUEST_NULL)
        MPI_Request_free(&question.first);
    int finalised = 0;
    MPI_Finalized(&finalised);
    // A later communicator could inherit the messages that an abort has left.
    if (!finalised && !aborted)
      MPI_Comm_free(&communicator);
    if (ownsMpi)
      MPI_Finalize();
  }

  std::string_view getName() const override { return "mpi"; }
  int getRank() const override { return rank; }
  int getSize() const override { return size; }
  bool admitsOtherThreads() const override { return progressThread.joinable(); }

  void send(Transfer &transfer) override { post(transfer, /*sends=*/true); }
  void receive(Transfer &transfer) override { post(transfer, /*sends=*/false); }

  void poll() override {
    std::scoped_lock lock(mutex);
    progress();
    throwIfAborted();
  }

  bool wait(Transfer &transfer, Clock::time_point deadline) override {
    Clock::time_point nextPing = Clock::now() + kPingInterval;
    return pollUntil(deadline, [&] {
      if (!transfer.complete)
        poll();
      if (!transfer.complete && silenceLimit && Clock::now() > nextPing) {
        ping(transfer.peer);
        nextPing = Clock::now() + kPingInterval;
      }
      return transfer.complete.load();
    });
  }

  void watchPeers(Clock::duration limit) override { silenceLimit = limit; }

  void abort() noexcept override {
    std::scoped_lock lock(mutex);
    aborted = true;
    if (std::exchange(sharesFailure, false))
      sayFarewell();
  }

private:
  struct Pending {
    Transfer *transfer;
    bool sends;
    /// A receive's chunks are added as they are found.
    std::pmr::vector<MPI_Request> chunks;
    bool hasAllChunks = sends;
    size_t chunksDone = 0;
    /// Takes the chunks of a message that has another size.
    std::list<std::vector<std::byte>> discarded{};
  };

  /// A synchronous send is complete once the peer's progress thread has run.
  void ping(int peer) {
    std::scoped_lock lock(mutex);
    auto &[request, sent] =
        pings.try_emplace(peer, MPI_REQUEST_NULL, Clock::now()).first->second;
    int answered = 0;
    MPI_Test(&request, &answered, MPI_STATUS_IGNORE);
    if (answered) {
      MPI_Issend(nullptr, 0, MPI_BYTE, peer, kPingTag, communicator, &request);
      sent = Clock::now();
    } else if (Clock::now() - sent > *silenceLimit + 2 * kPingInterval) {
      aborted = true;
      failure =
          concat("rank ", rank, " has had no sign of life from rank ", peer,
                 " for ", std::chrono::duration<double>(*silenceLimit).count(),
                 " s; it is frozen, or the link to it is cut");
      throwIfAborted();
    }
  }

  /// MPI goes on moving a message that has been matched, so each rank finishes
  /// its own such receives, says so, and waits until the others have.
  void sayFarewell() {
    Clock::time_point deadline = Clock::now() + kFarewellLimit;
    auto await = [&](MPI_Request &request) {
      pollUntil(deadline, [&] {
        int done = 0;
        return MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS ||
               done;
      });
    };
    for (Pending &entry : pending)
      if (!entry.sends)
        std::ranges::for_each(entry.chunks, await);
    std::vector<MPI_Request> notices;
    for (int peer = 0; peer < size; ++peer) {
      MPI_Isend(nullptr, 0, MPI_BYTE, peer, kFailureTag, communicator,
                &notices.emplace_back());
      MPI_Irecv(nullptr, 0, MPI_BYTE, peer, kFailureTag, communicator,
                &notices.emplace_back());
    }
    std::ranges::for_each(notices, await);
  }

  void noticeFailure() {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, kFailureTag, communicator, &found,
               MPI_STATUS_IGNORE);
    aborted |= found != 0;
  }

  void answerPings() {
    for (int found = 1; found;) {
      MPI_Message message = MPI_MESSAGE_NULL;
      if (MPI_Improbe(MPI_ANY_SOURCE, kPingTag, communicator, &found, &message,
                      MPI_STATUS_IGNORE) != MPI_SUCCESS)
        return;
      if (found)
        MPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    }
  }

  void join(MPI_Comm ranks, bool mayUseThread) {
    MPI_Comm_dup(ranks, &communicator);
    MPI_Comm_set_errhandler(communicator, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    if (mayUseThread)
      progressThread = std::thread([this] { driveProgress(); });
  }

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
    Pending &entry = pending.emplace_back(
        Pending{&transfer, sends, std::pmr::vector<MPI_Request>(&recycler)});
    // The last chunk is short, or even empty, which marks it as the last.
    for (size_t i = 0; sends && i <= transfer.bytes / chunkBytes; ++i) {
      // A synchronous send, because buffering would hide deadlocks.
      check(MPI_Issend(transfer.data + i * chunkBytes, getCount(transfer, i),
                       MPI_BYTE, transfer.peer,
                       static_cast<int>(transfer.channel), communicator,
                       &entry.chunks.emplace_back()),
            transfer);
      throwIfAborted();
    }
    if (!sends)
      progress();
    if (parked)
      wake.notify_all();
  }

  /// Looks before it receives, because Open MPI writes past the end of a buffer
  /// that is too short before it reports that.
  void findChunks(Pending &entry) {
    Transfer &transfer = *entry.transfer;
    while (!entry.hasAllChunks && !aborted) {
      int found = 0;
      int count = 0;
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      check(MPI_Improbe(transfer.peer, static_cast<int>(transfer.channel),
                        communicator, &found, &message, &status),
            transfer);
      if (!found)
        return;
      MPI_Get_count(&status, MPI_BYTE, &count);
      size_t chunk = entry.chunks.size();
      transfer.matched = transfer.matched && count == getCount(transfer, chunk);
      transfer.sentBytes += count;
      entry.hasAllChunks = static_cast<size_t>(count) < chunkBytes;
      std::byte *data = transfer.matched
                            ? transfer.data + chunk * chunkBytes
                            : entry.discarded.emplace_back(count).data();
      check(MPI_Imrecv(data, count, MPI_BYTE, &message,
                       &entry.chunks.emplace_back()),
            transfer);
    }
  }

  bool isFinished(Pending &entry) {
    for (size_t &i = entry.chunksDone; i < entry.chunks.size(); ++i) {
      int done = 0;
      check(MPI_Test(&entry.chunks[i], &done, MPI_STATUS_IGNORE),
            *entry.transfer);
      if (!done || aborted)
        return false;
    }
    return entry.hasAllChunks;
  }

  /// With the mutex held.
  void progress() {
    if (sharesFailure)
      noticeFailure();
    // An edge's next chunk belongs to its oldest receive that lacks one.
    std::pmr::vector<std::pair<int, Channel>> waiting(&recycler);
    pending.remove_if([&](Pending &entry) {
      if (aborted)
        return false;
      Transfer &transfer = *entry.transfer;
      if (std::pair edge(transfer.peer, transfer.channel);
          std::ranges::count(waiting, edge) == 0) {
        findChunks(entry);
        if (!entry.hasAllChunks)
          waiting.push_back(edge);
      }
      if (aborted || !isFinished(entry))
        return false;
      transfer.completedAt = Clock::now();
      transfer.complete = true;
      return true;
    });
  }

  void driveProgress() {
    std::unique_lock lock(mutex);
    Clock::time_point answered;
    // Parking at once would make every post pay for a wake-up.
    for (int idlePolls = 0; !closing;) {
      idlePolls = pending.empty() ? idlePolls + 1 : 0;
      parked = idlePolls > 100;
      wake.wait_for(lock, parked ? Clock::duration(kPingInterval)
                                 : kProgressInterval);
      progress();
      if (Clock::now() - answered >= kPingInterval / 2) {
        answerPings();
        answered = Clock::now();
      }
    }
  }

  bool ownsMpi = true;
  bool sharesFailure = false;
  MPI_Comm communicator = MPI_COMM_NULL;
  int rank = 0;
  int size = 0;
  size_t chunkBytes = getChunkBytes();
  std::optional<Clock::duration> silenceLimit;

  /// Guards MPI, and everything below.
  std::mutex mutex;
  std::condition_variable wake;
  Recycler recycler;
  std::pmr::list<Pending> pending{&recycler};
  /// For each peer, the last question and when it was sent.
  std::map<int, std::pair<MPI_Request, Clock::time_point>> pings;
  std::string failure;
  bool aborted = false;
  bool parked = false;
  bool closing = false;
  std::thread progressThread;
};
} // namespace

Transport *batonCreateMpiTransport() { return new MpiTransport; }

Transport *batonJoinMpiWorld() {
  int initialised = 0;
  MPI_Initialized(&initialised);
  if (int provided = 0; !initialised) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    // Finalising waits for the others. Without it, the launcher ends them.
    on_exit(
        [](int status, void *) {
          int finalised = 0;
          MPI_Finalized(&finalised);
          if (status == 0 && !finalised)
            MPI_Finalize();
        },
        nullptr);
  }
  return new MpiTransport(MPI_COMM_WORLD, /*sharesFailure=*/true);
}

Transport *batonAdoptMpiCommunicator(const void *communicator,
                                     bool sharesFailure) {
  std::array<MPI_Comm, 1> handle{};
  std::memcpy(static_cast<void *>(&handle), communicator, sizeof handle);
  return new MpiTransport(handle[0], sharesFailure);
}

uint64_t batonCopyMpiCommunicator(const void *communicator) {
  std::array handle = {*static_cast<const MPI_Comm *>(communicator)};
  uint64_t copy = 0;
  static_assert(sizeof handle <= sizeof copy);
  std::memcpy(&copy, static_cast<const void *>(&handle), sizeof handle);
  return copy;
}
