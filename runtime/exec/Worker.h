// A thread that does jobs in order: the host's copy stream.

#ifndef BATON_RUNTIME_EXEC_WORKER_H
#define BATON_RUNTIME_EXEC_WORKER_H

#include "common/Recycler.h"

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

  /// Any thread may post. The first job starts the thread. The result lives in
  /// `memory`.
  Done
  post(std::function<void()> job,
       std::pmr::memory_resource *memory = std::pmr::new_delete_resource());

  static bool isOver(const Done &done) {
    return done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

private:
  void work();

  std::mutex mutex;
  std::condition_variable changed;
  struct Job {
    std::function<void()> work;
    std::promise<void> promise;
  };
  Recycler recycler;
  std::pmr::deque<Job> jobs{&recycler};
  bool isEnding = false;
  std::thread thread;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_WORKER_H
