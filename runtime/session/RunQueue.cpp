// The threads of a process's ranks, and the work that they take in order.

#include "session/RunQueue.h"
#include "common/Error.h"
#include "hal/SpinWait.h"

#include <algorithm>
#include <system_error>
#include <utility>

using namespace baton;

RunQueue::RunQueue(size_t ranks,
                   std::function<void(const std::exception_ptr &)> stop,
                   std::function<void()> recover)
    : stop(std::move(stop)), recover(std::move(recover)), workers(ranks) {
  try {
    for (size_t rank = 0; rank < ranks; ++rank)
      workers[rank].thread = std::thread([this, rank] { work(rank); });
  } catch (const std::system_error &error) {
    close();
    throw Error(Status::RunFailure, "cannot start a thread for each of ", ranks,
                " ranks: ", error.what(), "; use fewer stages");
  }
}

RunQueue::~RunQueue() {
  waitForAll();
  close();
}

void RunQueue::close() {
  {
    Lock lock(mutex);
    isClosing = true;
    wakeWorkers();
  }
  for (Worker &worker : workers)
    if (worker.thread.joinable())
      worker.thread.join();
}

size_t RunQueue::indexOf(const Task *task) const {
  return std::ranges::find(tasks, task) - tasks.begin();
}

/// What the rank's own thread can start now.
RunQueue::Task *RunQueue::findTask(size_t rank) const {
  const Worker &worker = workers[rank];
  if (worker.isBusy ||
      worker.position >= (failed ? indexOf(failed) : tasks.size()))
    return nullptr;
  Task *task = tasks[worker.position];
  return rank == 0 && task->isCallers ? nullptr : task;
}

void RunQueue::wakeWorkers() {
  for (size_t rank = 0; rank < workers.size(); ++rank)
    if (isClosing || findTask(rank)) {
      workers[rank].hasNews = true;
      workers[rank].wake.notify_one();
    }
}

void RunQueue::push(Task &task, bool isCallers) {
  tasks.push_back(&task);
  task.isCallers = isCallers;
  task.isCancelled = false;
  task.failure = nullptr;
  task.done = false;
  wakeWorkers();
}

void RunQueue::submit(Task &task) {
  Lock lock(mutex);
  push(task, /*isCallers=*/false);
}

void RunQueue::runOnCaller(Task &task) {
  Lock lock(mutex);
  retired.wait(lock, [&] { return tasks.empty(); });
  push(task, /*isCallers=*/true);
  take(lock, 0, task);
  lock.unlock();
  wait(task);
}

void RunQueue::wait(const Task &task) {
  auto isDone = [&] { return task.isDone(); };
  if (spinUntil(isDone))
    return;
  Lock lock(mutex);
  retired.wait(lock, isDone);
}

bool RunQueue::waitFor(const Task &task, std::chrono::milliseconds limit) {
  auto isDone = [&] { return task.isDone(); };
  if (spinUntil(isDone))
    return true;
  Lock lock(mutex);
  return retired.wait_for(lock, limit, isDone);
}

void RunQueue::waitForAll() {
  Lock lock(mutex);
  retired.wait(lock, [&] { return tasks.empty(); });
}

void RunQueue::cancel(Task &task, bool mayDrop) {
  Lock lock(mutex);
  size_t index = indexOf(&task);
  if (index == tasks.size())
    return;
  auto cause = std::make_exception_ptr(
      Error(Status::RunFailure, "the run was cancelled"));
  if (!task.failure)
    task.failure = cause;
  task.isCancelled = true;
  if (mayDrop && &task != failed &&
      std::ranges::all_of(workers, [&](const Worker &worker) {
        return worker.position + worker.isBusy <= index;
      })) {
    retire(index);
    return wakeWorkers();
  }
  fail(task, cause, /*isCause=*/true);
  settle(lock);
}

void RunQueue::work(size_t rank) {
  Worker &worker = workers[rank];
  auto hasNews = [&] { return worker.hasNews.load(); };
  for (Lock lock(mutex); !isClosing;) {
    if (Task *task = findTask(rank)) {
      take(lock, rank, *task);
      continue;
    }
    worker.hasNews = false;
    lock.unlock();
    spinUntil(hasNews);
    lock.lock();
    worker.wake.wait(lock, hasNews);
  }
}

void RunQueue::take(Lock &lock, size_t rank, Task &task) {
  std::exception_ptr failure;
  bool isCause = true;
  auto attempt = [&](auto step) {
    lock.unlock();
    try {
      step();
    } catch (const PeerFailed &) {
      failure = std::current_exception();
      isCause = false;
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
  };
  Worker &worker = workers[rank];
  worker.isBusy = true;
  attempt([&] { task.execute(rank); });
  if (failure) {
    fail(task, failure, isCause);
  } else if (++worker.position == 1 && &task != failed &&
             std::ranges::none_of(workers, std::logical_not(),
                                  &Worker::position)) {
    attempt([&] { task.conclude(); });
    if (&task != failed) {
      task.failure = std::exchange(failure, nullptr);
      retire(0);
    }
  }
  worker.isBusy = false;
  // Before the task is done, so that whoever waits is the one to free it.
  failure = nullptr;
  settle(lock);
}

void RunQueue::fail(Task &task, const std::exception_ptr &failure,
                    bool isCause) {
  if (failed && (&task == failed ? hasCause : indexOf(&task) > indexOf(failed)))
    return;
  failed = &task;
  hasCause = isCause;
  task.failure = failure;
}

/// Takes the next step towards ending the task that has failed.
void RunQueue::settle(Lock &lock) {
  if (!failed || failed != tasks.front() || isRecovering)
    return;
  bool isIdle = std::ranges::none_of(workers, &Worker::isBusy);
  // Stopping earlier could keep a rank from giving the cause that all know of.
  if ((hasCause || isIdle) && !isStopped.exchange(true))
    stop(failed->failure);
  if (!isIdle)
    return;
  isRecovering = true;
  lock.unlock();
  recover();
  lock.lock();
  isRecovering = isStopped = false;
  failed = nullptr;
  for (Worker &worker : workers)
    worker.position = 0;
  for (size_t index = tasks.size(); index-- > 0;)
    if (index == 0 || tasks[index]->isCancelled)
      retire(index);
    else
      tasks[index]->failure = nullptr;
  wakeWorkers();
}

void RunQueue::retire(size_t index) {
  Task *task = tasks[index];
  tasks.erase(tasks.begin() + static_cast<ptrdiff_t>(index));
  for (Worker &worker : workers)
    worker.position -= worker.position > index;
  task->done = true;
  retired.notify_all();
}
