// Tests the queue of runs on random tasks that fail and are cancelled.

#include "session/RunQueue.h"
#include "test/Support.h"

using namespace baton;
using namespace baton::test;

constexpr size_t kRanks = 3;

namespace {
/// Like a pipeline, each rank waits for the one before it.
class Relay final : public RunQueue::Task {
public:
  Relay(const RunQueue &queue, size_t failingRank)
      : queue(queue), failingRank(failingRank) {}

  const RunQueue &queue;
  size_t failingRank;
  bool isCancelled = false;
  std::atomic<size_t> arrived = 0;
  int conclusions = 0;

private:
  void execute(size_t rank) override {
    while (arrived != rank) {
      if (queue.getStopFlag())
        throw PeerFailed();
      std::this_thread::yield();
    }
    if (rank == failingRank)
      throw Error(Status::RunFailure, "rank ", rank, " fails");
    ++arrived;
  }
  void conclude() override { ++conclusions; }
};
} // namespace

TEST(RunQueue, EachTaskEndsByItsOwnCause) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::deque<Relay> tasks;
    RunQueue queue(
        kRanks, [](const std::exception_ptr &) {},
        [&] {
          for (Relay &task : tasks)
            task.arrived = 0;
        });
    while (tasks.size() < 12)
      tasks.emplace_back(queue, random() % (4 * kRanks));
    for (size_t i = 0; i < tasks.size(); ++i) {
      random() % 8 == 0 ? queue.runOnCaller(tasks[i]) : queue.submit(tasks[i]);
      if (Relay &victim = tasks[random() % (i + 1)]; random() % 5 == 0) {
        victim.isCancelled = true;
        queue.cancel(victim, /*mayDrop=*/seed % 2 == 0);
      }
    }
    for (Relay &task : tasks) {
      queue.wait(task);
      std::string outcome = getError(
          [&] {
            if (task.getFailure())
              std::rethrow_exception(task.getFailure());
          },
          Status::RunFailure);
      if (task.isCancelled && outcome == "the run was cancelled")
        continue;
      bool fails = task.failingRank < kRanks;
      EXPECT_EQ(outcome, fails ? concat("rank ", task.failingRank, " fails")
                               : "no error");
      EXPECT_EQ(task.conclusions, fails ? 0 : 1);
    }
  }
}
