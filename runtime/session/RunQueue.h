// The threads of a process's ranks, and the work that they take in order.

#ifndef BATON_RUNTIME_SESSION_RUNQUEUE_H
#define BATON_RUNTIME_SESSION_RUNQUEUE_H

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace baton {

/// Every rank executes every task, in the order of the queue and at its own
/// pace, so one can start a task while others are in an earlier one.
///
/// A task that fails spares those before it: only once they are done are the
/// ranks stopped. Those behind it then start again. Any thread may call this.
class RunQueue {
public:
  /// It stays where it is until it is done, and can then be queued again.
  class Task {
  public:
    virtual ~Task() = default;
    bool isDone() const { return done; }
    /// Null if it has succeeded. It is done.
    const std::exception_ptr &getFailure() const { return failure; }

  private:
    friend RunQueue;

    virtual void execute(size_t rank) = 0;
    /// Follows, on one of their threads, once every rank has succeeded.
    virtual void conclude() {}

    std::atomic<bool> done = true;
    bool isCallers = false;
    bool isCancelled = false;
    std::exception_ptr failure;
  };

  /// `stop` makes the ranks leave their tasks, and is given the cause.
  /// `recover` follows once they have. Neither throws.
  RunQueue(size_t ranks, std::function<void(const std::exception_ptr &)> stop,
           std::function<void()> recover);
  RunQueue(const RunQueue &) = delete;
  RunQueue &operator=(const RunQueue &) = delete;
  /// Waits for the tasks that are left.
  ~RunQueue();

  void submit(Task &task);
  /// Waits for the earlier tasks, and then for this one. The calling thread
  /// stands in for the first rank's.
  void runOnCaller(Task &task);
  void wait(const Task &task);
  /// Returns whether it is done.
  bool waitFor(const Task &task, std::chrono::milliseconds limit);
  void waitForAll();
  /// Makes `task` fail unless it is done. With `mayDrop`, one that no rank has
  /// started just leaves the queue.
  void cancel(Task &task, bool mayDrop);

  /// True from `stop` until the end of `recover`.
  const std::atomic<bool> &getStopFlag() const { return isStopped; }

private:
  using Lock = std::unique_lock<std::mutex>;

  struct Worker {
    /// The index of its current or next task.
    size_t position = 0;
    bool isBusy = false;
    std::atomic<bool> hasNews = false;
    std::condition_variable wake;
    std::thread thread;
  };

  size_t indexOf(const Task *task) const;
  Task *findTask(size_t rank) const;
  void push(Task &task, bool isCallers);
  void wakeWorkers();
  void work(size_t rank);
  void take(Lock &lock, size_t rank, Task &task);
  void fail(Task &task, const std::exception_ptr &failure, bool isCause);
  void settle(Lock &lock);
  void retire(size_t index);
  void close();

  std::function<void(const std::exception_ptr &)> stop;
  std::function<void()> recover;
  std::atomic<bool> isStopped = false;

  /// Guards the rest, and the tasks' own members.
  std::mutex mutex;
  std::condition_variable retired;
  std::vector<Task *> tasks;
  /// The earliest task that has failed, and whether a rank has said why.
  Task *failed = nullptr;
  bool hasCause = false;
  bool isRecovering = false;
  bool isClosing = false;
  std::deque<Worker> workers;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_RUNQUEUE_H
