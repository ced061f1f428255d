// A thread that does jobs in order: the host's copy stream.

#include "exec/Worker.h"

#include <utility>

using namespace baton;

Worker::~Worker() {
  {
    std::lock_guard lock(mutex);
    isEnding = true;
  }
  changed.notify_one();
  if (thread.joinable())
    thread.join();
}

Worker::Done Worker::post(std::function<void()> job,
                          std::pmr::memory_resource *memory) {
  std::unique_lock lock(mutex);
  if (!thread.joinable())
    thread = std::thread([this] { work(); });
  jobs.push_back(
      {std::move(job),
       {std::allocator_arg, std::pmr::polymorphic_allocator<>(memory)}});
  Done done = jobs.back().promise.get_future();
  lock.unlock();
  changed.notify_one();
  return done;
}

void Worker::work() {
  while (true) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return isEnding || !jobs.empty(); });
    if (jobs.empty())
      return;
    auto [job, promise] = std::move(jobs.front());
    jobs.pop_front();
    lock.unlock();
    try {
      // What the job holds is let go before anyone hears that it is over.
      std::exchange(job, nullptr)();
      promise.set_value();
    } catch (...) {
      promise.set_exception(std::current_exception());
    }
  }
}
