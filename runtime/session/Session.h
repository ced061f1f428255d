// Loads programs once, and runs them on ranks that it keeps.

#ifndef BATON_RUNTIME_SESSION_SESSION_H
#define BATON_RUNTIME_SESSION_SESSION_H

#include "hal/Plugins.h"
#include "session/Run.h"

namespace baton {

/// It owns the weights, the devices and the threads of this process's ranks.
/// Its entries share them, and their runs form one queue.
///
/// One thread at a time may load, run and submit. Any thread may wait for a
/// run, cancel it or release it. Where the ranks are processes, all of them
/// load, run, submit, wait and release in the same order.
class Session {
public:
  explicit Session(SessionSettings settings) : settings(std::move(settings)) {}
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;
  /// Waits for the runs in flight.
  ~Session();

  /// Adds the artefact that `open` gives, whose weights are loaded unless an
  /// earlier entry has them. `name` is for messages.
  Entry &load(const std::string &name,
              const std::function<std::unique_ptr<Artefact>()> &open);

  /// Returns once the run has succeeded. It lasts until the entry's next one.
  /// `describe` may throw, which all processes then hear of.
  const Run &run(Entry &entry, const std::function<Request()> &describe);
  /// Returns the run's ticket, which the caller must release.
  Run &submit(Entry &entry, const std::function<Request()> &describe);
  /// For callers that are sure to submit the same, so that the processes need
  /// not talk first. They wait for it only with `waitAndShare`.
  Run &submitAgreed(Entry &entry, const std::function<Request()> &describe);
  /// Gives every process the `answer` of the rank `root`, whose success stands
  /// for that of the run.
  void waitAndShare(Run &run, int root, std::span<std::byte> answer);

  /// Both throw the run's failure. Only `wait` consults the other processes.
  void wait(Run &run);
  void waitHere(Run &run);
  /// Whether the run is done within `limit`, however it went.
  bool waitFor(Run &run, std::chrono::milliseconds limit) {
    return queue->waitFor(run, limit);
  }
  void cancel(Run &run);
  /// Waits for the run, and takes it back.
  void release(Run &run);

  /// Waits for the runs in flight, and gives all state its first value.
  void resetState();

  /// Calls `body` on the thread of each rank of this process, with its index.
  void onEachRank(const std::function<void(size_t)> &body);
  /// Whether this process is one rank of several.
  bool isOneRank() const { return settings.launcher || settings.connect; }

private:
  friend Run;

  void checkFits(const Manifest &manifest, const std::string &name) const;
  void freeClosedEntries();
  void makeRanks(size_t count);
  void wire();
  bool runsOnCaller(bool blocks) const;
  Run &enqueue(Entry &entry, const std::function<Request()> &describe,
               bool isAgreed);
  void start(Run &run, const std::function<Request()> &describe, bool blocks);
  void stop(const std::exception_ptr &cause) noexcept;
  void recover() noexcept;
  void throwIfBroken() const;
  void throwIfStateIsLost(const Entry &entry) const;

  // In Agreement.cpp.
  void mend();
  void agree(Run &run, const std::function<Request()> &describe);
  void talk(const std::function<void(Collectives &)> &exchange);
  void judge(Run &run);
  void judgeAll();

  SessionSettings settings;
  ContextSwap swapContext = nullptr;
  std::vector<std::unique_ptr<Transport>> transports;
  /// Between callers that submit, while the ranks use the first for their runs.
  std::unique_ptr<Transport> control;
  /// Counts the connections between the processes that have failed.
  uint64_t connection = 0;
  bool needsMending = false;
  /// The failure that stopped the ranks. Once they have left it is also the
  /// `breakage`, which every run fails with until they are connected again.
  std::exception_ptr firstCause, breakage;
  bool isLoading = false;
  /// Set when the ranks may have stopped in the midst of a run.
  std::atomic<bool> isStateLost = false;
  /// The artefacts outlive the ranks, whose memory outlives the runs.
  std::deque<Entry> entries;
  std::deque<LocalRank> ranks;
  /// Guards the entries' lists of runs, and the next.
  std::mutex mutex;
  /// Those that have been submitted and not waited for, and not released.
  std::vector<Run *> unsettled, unreleased;
  std::optional<RunQueue> queue;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_SESSION_H
