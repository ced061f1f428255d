// The public channel, on threads.

#include "baton/runtime/Runtime.h"

#include <gtest/gtest.h>
#include <numeric>
#include <thread>

namespace api = baton::runtime;

constexpr std::array<int64_t, 2> kSizes = {2, 3};

static BatonView view(int *data, const int64_t *strides = nullptr) {
  return {data, sizeof(int), 2, kSizes.data(), strides};
}

static std::vector<api::Channel> connect(int ranks, double timeout = 30) {
  std::vector<api::Channel> channels;
  channels.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    channels.emplace_back(timeout);
  api::Channel::setUpThreads(channels);
  return channels;
}

static std::string failureOf(const std::function<void()> &call) {
  try {
    call();
  } catch (const api::Failure &failure) {
    return failure.what();
  }
  return "";
}

TEST(Channel, StridedTensorsArriveDense) {
  std::vector<api::Channel> channels = connect(2);
  std::array<int, 12> source{};
  std::iota(source.begin(), source.end(), 0);
  struct Case {
    int start;
    std::array<int64_t, 2> strides;
    std::array<int, 6> expected;
  };
  for (Case test : {Case{0, {3, 1}, {0, 1, 2, 3, 4, 5}},
                    Case{1, {6, 1}, {1, 2, 3, 7, 8, 9}},
                    Case{0, {1, 2}, {0, 2, 4, 1, 3, 5}},
                    Case{5, {0, -2}, {5, 3, 1, 5, 3, 1}}}) {
    api::Ticket sent =
        channels[0].send(view(&source[test.start], test.strides.data()));
    EXPECT_FALSE(sent.isComplete());
    std::array<int, 6> arrived{};
    channels[1].receive(view(arrived.data()));
    sent.wait();
    sent.wait();
    EXPECT_EQ(arrived, test.expected);
  }
}

TEST(Channel, PrefetchedReceivesComeOutInOrder) {
  std::vector<api::Channel> channels = connect(3);
  std::jthread sender([&] {
    for (int value = 0; value < 100; ++value) {
      std::array<int, 6> tensor = {value};
      channels[2].send(view(tensor.data())).wait();
    }
  });
  std::array<std::array<int, 6>, 2> slots{};
  for (auto &slot : slots)
    channels[0].prefetch(view(slot.data()));
  for (int value = 0; value < 100; ++value) {
    int *data = static_cast<int *>(channels[0].take());
    ASSERT_EQ(data, slots[value % 2].data());
    ASSERT_EQ(*data, value);
    if (value < 98)
      channels[0].prefetch(view(data));
  }
  EXPECT_NE(failureOf([&] { channels[0].take(); }).find("queue is empty"),
            SIZE_MAX);
}

TEST(Channel, MisuseIsAnError) {
  std::array<int, 6> tensor{};
  api::Channel unset;
  EXPECT_NE(failureOf([&] {
              unset.send(view(tensor.data()));
            }).find("not been set up"),
            SIZE_MAX);
  EXPECT_NE(failureOf([&] { unset.take(); }).find("not been set up"), SIZE_MAX);
  std::vector<api::Channel> channels = connect(2, 0.05);
  EXPECT_NE(
      failureOf([&] { api::Channel::setUpThreads(channels); }).find("already"),
      SIZE_MAX);
  EXPECT_NE(failureOf([&] {
              channels[0].receive(view(tensor.data(), kSizes.data()));
            }).find("dense"),
            SIZE_MAX);
  channels[0].send({tensor.data(), sizeof(int), 1, kSizes.data(), nullptr});
  EXPECT_NE(failureOf([&] {
              channels[1].receive(view(tensor.data()));
            }).find("24 bytes, but the message has 8"),
            SIZE_MAX);

  api::Ticket lonely = channels[0].receiveAsync(view(tensor.data()));
  EXPECT_NE(failureOf([&] { lonely.wait(); }).find("after 0.05 s"), SIZE_MAX);
  channels.clear();
  EXPECT_NE(failureOf([&] { lonely.wait(); }).find("destroyed"), SIZE_MAX);
}
