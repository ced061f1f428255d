// Shares a kernel's tasks among threads.

#include "drivers/host/ThreadPool.h"
#include "common/Error.h"
#include "hal/SpinWait.h"

#include <system_error>

using namespace baton;

ThreadPool::ThreadPool(unsigned threads) {
  try {
    while (getThreads() < threads)
      workers.emplace_back([this] { work(); });
  } catch (const std::system_error &error) {
    stop();
    throw Error(Status::RunFailure, "cannot start ", threads,
                " threads: ", error.what(), "; lower --threads");
  }
}

void ThreadPool::stop() {
  {
    std::scoped_lock lock(mutex);
    stopping = true;
  }
  wake.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::runChunks() {
  for (int64_t left = unclaimed; left > 0;) {
    if (!unclaimed.compare_exchange_weak(left, left - 1))
      continue;
    int64_t chunk = job.chunks - left;
    if (int32_t result =
            job.kernel(job.arguments, job.tasks * chunk / job.chunks,
                       job.tasks * (chunk + 1) / job.chunks))
      status = result;
    --unfinished;
    left = unclaimed;
  }
}

void ThreadPool::work() {
  auto hasNews = [&] { return unclaimed > 0 || stopping; };
  while (!stopping) {
    runChunks();
    if (spinUntil(hasNews))
      continue;
    std::unique_lock lock(mutex);
    ++sleepers;
    wake.wait(lock, hasNews);
    --sleepers;
  }
}

int32_t ThreadPool::run(BatonKernel kernel, const int64_t *arguments,
                        int64_t tasks, int64_t chunks) {
  job = {kernel, arguments, tasks, chunks};
  status = BATON_CODE_OK;
  unfinished = chunks;
  unclaimed = chunks;
  if (sleepers > 0) {
    std::scoped_lock lock(mutex);
    wake.notify_all();
  }
  runChunks();
  // What is left is already running, and is no longer than one chunk.
  while (unfinished > 0)
    std::this_thread::yield();
  return status;
}
