// A thread that does jobs in order: the host's copy stream.

#ifndef BATON_RUNTIME_CORE_WORKER_H
#define BATON_RUNTIME_CORE_WORKER_H

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>

namespace baton {

class Worker {
public:
  /// Holds the exception of a job that threw.
  using Done = std::shared_future<void>;

  Worker() = default;
  Worker(const Worker &) = delete;
  Worker &operator=(const Worker &) = delete;
  /// Does the jobs that are left.
  ~Worker();

  /// Any thread may post. The first job starts the thread.
  Done post(std::function<void()> job);

  static bool isOver(const Done &done) {
    return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

private:
  void work();

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<std::function<void()>, std::promise<void>>> jobs;
  bool isEnding = false;
  std::thread thread;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_WORKER_H
