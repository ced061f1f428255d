// Shares a kernel's tasks among threads.

#ifndef BATON_RUNTIME_DRIVERS_HOST_THREADPOOL_H
#define BATON_RUNTIME_DRIVERS_HOST_THREADPOOL_H

#include "baton/runtime/abi.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace baton {

class ThreadPool {
public:
  /// The caller of `run` is one of the `threads`.
  explicit ThreadPool(unsigned threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool() { stop(); }

  size_t getThreads() const { return workers.size() + 1; }

  /// Runs the tasks in `chunks` parts, which go to whichever thread is free.
  /// Returns the status of a part that failed, if one did.
  int32_t run(BatonKernel kernel, const int64_t *arguments, int64_t tasks,
              int64_t chunks);

private:
  void work();
  void runChunks();
  void stop();

  /// Read only by a thread that has claimed a chunk, which keeps `run` from
  /// returning.
  struct Job {
    BatonKernel kernel = nullptr;
    const int64_t *arguments = nullptr;
    int64_t tasks = 0;
    int64_t chunks = 0;
  } job;
  std::atomic<int64_t> unclaimed = 0;
  std::atomic<int64_t> unfinished = 0;
  std::atomic<int32_t> status = BATON_CODE_OK;

  std::atomic<int> sleepers = 0;
  std::atomic<bool> stopping = false;
  std::mutex mutex;
  std::condition_variable wake;
  std::vector<std::thread> workers;
};

} // namespace baton

#endif // BATON_RUNTIME_DRIVERS_HOST_THREADPOOL_H
