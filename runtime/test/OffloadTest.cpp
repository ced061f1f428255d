// The public offloader on the host, with workers and without.

#include "baton/runtime/Runtime.h"

#include <future>
#include <gtest/gtest.h>
#include <numeric>
#include <set>
#include <thread>

namespace api = baton::runtime;
using Tensors = api::Offloader::Tensors;

namespace {
struct Sources {
  explicit Sources(int64_t count, int first = 0) : size(count), values(count) {
    std::iota(values.begin(), values.end(), first);
  }
  BatonNamedTensor name(const char *key) {
    return {
        key, {values.data(), sizeof(int), 1, &size, nullptr}, 0, 0, nullptr};
  }

  int64_t size;
  std::vector<int> values;
};

class Offloads : public testing::TestWithParam<bool> {
protected:
  static api::Offloader make(size_t poolBytes = 0) {
    BatonOffloaderOptions options{};
    options.poolBytes = poolBytes;
    options.completesInline = GetParam();
    return api::Offloader(options);
  }
};
} // namespace

static std::vector<int> read(const BatonView &view) {
  const auto *data = static_cast<const int *>(view.data);
  return {data, data + std::accumulate(view.sizes, view.sizes + view.rank,
                                       int64_t{1}, std::multiplies<>())};
}

static std::string getFailure(const std::function<void()> &body) {
  try {
    body();
  } catch (const api::Failure &failure) {
    return failure.what();
  }
  return "";
}

TEST_P(Offloads, CopyANamedSetAndReleaseItFirst) {
  api::Offloader offloader = make();
  auto sources = std::make_shared<Sources>(6);
  std::weak_ptr<Sources> watched = sources;
  std::array<int64_t, 2> sizes = {3, 2}, strides = {1, 3}, none = {0, 2};
  std::array tensors = {sources->name("dense"), sources->name("transposed"),
                        sources->name("empty")};
  tensors[1].view = {sources->values.data(), 4, 2, sizes.data(),
                     strides.data()};
  tensors[2].view = {nullptr, 4, 2, none.data(), nullptr};
  int calls = 0;
  api::OffloadTicket ticket =
      offloader.offload(tensors, std::move(sources), [&](Tensors copies) {
        ++calls;
        EXPECT_TRUE(watched.expired());
        EXPECT_STREQ(copies[1].key, "transposed");
        EXPECT_EQ(read(copies[1].view), (std::vector{0, 3, 1, 4, 2, 5}));
      });
  while (!ticket.isComplete())
    std::this_thread::yield();
  ticket.wait();
  ticket.wait();
  offloader.drain();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(read(ticket.get("dense")), Sources(6).values);
  EXPECT_TRUE(read(ticket.get("empty")).empty());
  EXPECT_EQ(getFailure([&] { ticket.get("other"); }),
            "this offload has no key \"other\"");
}

TEST_P(Offloads, AnEmptySetCompletes) {
  size_t count = 1;
  make().offload({}, {}, [&](Tensors copies) { count = copies.size(); });
  EXPECT_EQ(count, 0U);
}

TEST_P(Offloads, AKeyMayBeReusedInFlight) {
  api::Offloader offloader = make();
  std::vector<int> seen;
  std::vector<api::OffloadTicket> tickets;
  for (int round = 0; round < 20; ++round) {
    auto source = std::make_shared<Sources>(1000, round);
    tickets.push_back(offloader.offload(
        std::array{source->name("k")}, source,
        [&](Tensors copies) { seen.push_back(read(copies[0].view)[0]); }));
  }
  offloader.waitKey("k");
  offloader.waitKey("never used");
  EXPECT_EQ(seen, Sources(20).values);
  EXPECT_EQ(read(tickets[7].get("k")), Sources(1000, 7).values);
}

TEST_P(Offloads, ACallbacksFailureReachesWhoeverWaits) {
  api::Offloader offloader = make();
  Sources source(4);
  auto fail = [&](const char *key) {
    return offloader.offload(std::array{source.name(key)}, {},
                             [key](Tensors) { throw std::runtime_error(key); });
  };
  api::OffloadTicket ticket = fail("a");
  fail("b");
  fail("c");
  EXPECT_EQ(getFailure([&] { ticket.wait(); }), "a");
  EXPECT_EQ(getFailure([&] { ticket.isComplete(); }), "a");
  EXPECT_EQ(getFailure([&] { offloader.waitKey("c"); }), "c");
  EXPECT_EQ(getFailure([&] { offloader.drain(); }), "b");
  EXPECT_EQ(getFailure([&] { offloader.drain(); }), "");
}

TEST_P(Offloads, ACallbackThatWaitsIsAnErrorAndNoHang) {
  api::Offloader offloader = make();
  offloader.offload({}, {}, [&](Tensors) { offloader.drain(); });
  EXPECT_TRUE(getFailure([&] {
                offloader.drain();
              }).starts_with("a callback cannot offload or wait"));
}

TEST_P(Offloads, ThePoolPushesBackAndIsNeverRoundedUp) {
  // Three fit, and only two would if each were rounded to a power of two.
  constexpr size_t kPoolBytes = 64 << 10;
  api::Offloader offloader = make(kPoolBytes);
  Sources source((16 << 10) / sizeof(int) + 1);
  std::vector<api::OffloadTicket> held;
  held.reserve(3);
  for (int i = 0; i < 3; ++i)
    held.push_back(offloader.offload(std::array{source.name("k")}));
  EXPECT_EQ(
      getFailure([&] { offloader.offload(std::array{source.name("k")}); }),
      "the pool of 65536 bytes has no room for the 16388 of \"k\" beside "
      "the 49164 that tickets hold; destroy those, or raise poolBytes");
  held.clear();
  std::set<void *> places;
  for (int i = 0; i < 1000; ++i)
    offloader.offload(std::array{source.name("k")}, {}, [&](Tensors copies) {
      places.insert(copies[0].view.data);
      EXPECT_EQ(read(copies[0].view), source.values);
    });
  offloader.drain();
  EXPECT_LE(places.size(), 3U);
  Sources huge(kPoolBytes);
  EXPECT_NE(getFailure([&] { offloader.offload(std::array{huge.name("k")}); }),
            "");
}

TEST_P(Offloads, ATicketOutlivesItsOffloader) {
  Sources source(5);
  api::OffloadTicket ticket = make().offload(std::array{source.name("k")});
  EXPECT_EQ(read(ticket.get("k")), source.values);
}

TEST_P(Offloads, ThreadsShareAnOffloader) {
  api::Offloader offloader = make(4096);
  std::atomic<int> total = 0;
  auto work = [&] {
    Sources source(200);
    for (int i = 0; i < 200; ++i)
      offloader.offload(std::array{source.name("k")}, {}, [&](Tensors copies) {
        total += read(copies[0].view)[1];
      });
    offloader.drain();
  };
  {
    std::jthread first(work), second(work);
  }
  EXPECT_EQ(total, 400);
}

TEST_P(Offloads, WrongSetsAreRefused) {
  api::Offloader offloader = make();
  Sources source(2);
  std::array twice = {source.name("k"), source.name("k")};
  EXPECT_EQ(getFailure([&] { offloader.offload(twice); }),
            "each tensor of an offload needs a key of its own");
  twice[1] = source.name("v");
  twice[1].view.data = nullptr;
  EXPECT_EQ(getFailure([&] { offloader.offload(twice); }),
            "a tensor that is not empty needs data");
}

INSTANTIATE_TEST_SUITE_P(Inline, Offloads, testing::Bool());

TEST(Offloader, AWorkerReleasesSourcesUnasked) {
  api::Offloader offloader;
  Sources source(4);
  std::promise<std::thread::id> released;
  offloader.offload(std::array{source.name("k")},
                    std::shared_ptr<void>(&source, [&](void *) {
                      released.set_value(std::this_thread::get_id());
                    }));
  EXPECT_NE(released.get_future().get(), std::this_thread::get_id());
}
