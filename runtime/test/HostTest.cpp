// Tests the host's memory, through the buffer pool, and its compute threads.

#include "drivers/host/HostDevice.h"
#include "drivers/host/ThreadPool.h"
#include "exec/BufferPool.h"
#include "test/Support.h"

#include <algorithm>
#include <cstring>

using namespace baton;
using namespace baton::test;
using namespace std::chrono_literals;

constexpr size_t kMebibyte = size_t{1} << 20;

namespace {
class HostBuffers : public testing::Test {
protected:
  HostDevice device{1};
  MemoryMeter meter;
  BufferPool pool{device, meter};
};
} // namespace

TEST_F(HostBuffers, AreAlignedAndApart) {
  std::vector<std::pair<Buffer, size_t>> buffers;
  for (size_t bytes : {size_t{0}, size_t{1}, size_t{65}, 2 * kMebibyte + 1}) {
    Buffer buffer = pool.acquire(bytes);
    ASSERT_TRUE(buffer);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.get()) % 64, 0U);
    std::memset(buffer.get(), static_cast<int>(bytes % 251), bytes);
    buffers.emplace_back(std::move(buffer), bytes);
  }
  for (const auto &[buffer, bytes] : buffers)
    EXPECT_EQ(std::count(buffer.get(), buffer.get() + bytes,
                         static_cast<std::byte>(bytes % 251)),
              static_cast<ptrdiff_t>(bytes));
}

TEST_F(HostBuffers, ASteadyRunAllocatesNothing) {
  for (int run = 0; run < 10; ++run) {
    std::array buffers = {pool.acquire(1000), pool.acquire(1000),
                          pool.acquire(5000)};
    EXPECT_NE(buffers[0], buffers[1]);
    EXPECT_EQ(meter.peakBytes, 7000U);
  }
}

TEST_F(HostBuffers, AreReusedUnlessThatWastesOverHalf) {
  Buffer buffer = pool.acquire(4000);
  std::byte *idle = buffer.get();
  buffer.reset();
  EXPECT_EQ(pool.acquire(2000).get(), idle);
  EXPECT_NE(pool.acquire(1000).get(), idle);
  EXPECT_NE(pool.acquire(4001).get(), idle);
  EXPECT_EQ(pool.acquire(4000).get(), idle);
}

TEST_F(HostBuffers, ReserveReplacesOnlyWhatIsTooSmall) {
  Buffer buffer;
  pool.reserve(buffer, 1000);
  std::byte *first = buffer.get();
  ASSERT_NE(first, nullptr);
  pool.reserve(buffer, 10);
  pool.reserve(buffer, 1000);
  EXPECT_EQ(buffer.get(), first);
  pool.reserve(buffer, 1001);
  EXPECT_NE(buffer.get(), first);
  EXPECT_EQ(pool.acquire(1000).get(), first);
}

TEST_F(HostBuffers, TrimFreesOnlyIdleMemory) {
  Buffer kept = pool.acquire(1000);
  pool.acquire(2000).reset();
  pool.trim();
  *kept = std::byte{1};
  EXPECT_EQ(meter.peakBytes, 3000U);
  pool.acquire(3000).reset();
  EXPECT_EQ(meter.peakBytes, 4000U);
}

TEST_F(HostBuffers, AGrowingTensorDoesNotKeepEverySize) {
  for (size_t size = 1; size <= 32; ++size)
    pool.acquire(size * kMebibyte).reset();
  EXPECT_LE(meter.peakBytes, (64 + 32) * kMebibyte);
}

TEST_F(HostBuffers, RunningOutIsAnError) {
  Buffer kept = pool.acquire(1000);
  EXPECT_EQ(
      getError([&] { pool.acquire(size_t{1} << 60); }, Status::RunFailure),
      "out of memory: cannot allocate 1152921504606846976 bytes beside the "
      "1000 in use; try more micro-batches or stages");
  EXPECT_EQ(meter.peakBytes, 1000U);
}

using Body = std::function<int32_t(int64_t begin, int64_t end)>;

static int32_t run(ThreadPool &pool, int64_t tasks, int64_t chunks,
                   const Body &body) {
  auto kernel = [](const int64_t *arguments, int64_t begin, int64_t end) {
    return (*reinterpret_cast<const Body *>(arguments))(begin, end);
  };
  return pool.run(kernel, reinterpret_cast<const int64_t *>(&body), tasks,
                  chunks);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (unsigned threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    EXPECT_EQ(pool.getThreads(), threads);
    for (int64_t tasks = 0; tasks < 40; ++tasks) {
      for (int64_t chunks : {1, 2, 7, 16}) {
        // Not atomic, so that a sanitizer sees any missing synchronisation.
        std::vector<int> visits(tasks);
        EXPECT_EQ(run(pool, tasks, chunks,
                      [&](int64_t begin, int64_t end) {
                        while (begin < end)
                          ++visits.at(begin++);
                        return BATON_CODE_OK;
                      }),
                  BATON_CODE_OK);
        ASSERT_EQ(visits, std::vector<int>(tasks, 1));
      }
    }
  }
}

TEST(ThreadPool, UsesEveryThreadEvenAfterTheyHaveSlept) {
  constexpr int kThreads = 4;
  ThreadPool pool(kThreads);
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> arrived = 0;
    auto deadline = std::chrono::steady_clock::now() + 60s;
    Body meet = [&](int64_t, int64_t) {
      ++arrived;
      while (arrived < kThreads && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
      return kThreads - arrived;
    };
    ASSERT_EQ(run(pool, kThreads, kThreads, meet), BATON_CODE_OK);
    std::this_thread::sleep_for(10ms);
  }
}

TEST(ThreadPool, ReportsAFailureOnlyForItsOwnRun) {
  ThreadPool pool(3);
  for (int64_t failing = 0; failing <= 8; ++failing)
    EXPECT_EQ(
        run(pool, 8, 8,
            [&](int64_t begin, int64_t) { return begin == failing ? 42 : 0; }),
        failing < 8 ? 42 : 0);
}
