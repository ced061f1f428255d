// The public ring and channel, on the doubles' streams and communicators.

#include "TestGpu.h"
#include "baton/runtime/Runtime.h"

#include <cuda.h>
#include <gtest/gtest.h>
#include <nccl.h>
#include <numeric>
#include <thread>

namespace api = baton::runtime;
using namespace doubles;

TEST(Api, OwnStreamsForkFromTheCallersAndJoinIt) {
  Gpu gpu(0);
  BatonRingOptions options{};
  options.members = 3;
  options.streamKind = BATON_STREAMS_CUDA;
  api::Ring ring(options);
  batonSetStream(gpu.stream);
  cuMemcpyHtoDAsync(gpu.memory, gpu.pinned, kBytes, gpu.stream);
  ring.run([&](size_t member) {
    auto *own = static_cast<CUstream>(batonGetStream());
    EXPECT_NE(own, gpu.stream);
    api::yield();
    EXPECT_EQ(batonGetStream(), own);
    cuMemcpyDtoDAsync(gpu.memory + (member + 1) * kBytes, gpu.memory, kBytes,
                      own);
  });
  ASSERT_EQ(batonGetStream(), gpu.stream);
  cuMemcpyDtoHAsync(gpu.pinned, gpu.memory, 4 * kBytes, gpu.stream);
  cuStreamSynchronize(gpu.stream);
  for (size_t i = 0; i < 4 * kCount; ++i)
    ASSERT_EQ(gpu.pinned[i], static_cast<int>(i % kCount));
}

static void runRank(int rank, const ncclUniqueId &id) {
  Gpu gpu(rank + 1);
  ncclComm_t communicator = nullptr;
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclCommInitRankConfig(&communicator, 2, id, rank, &config);
  {
    api::Channel channel(30);
    channel.setUpNccl(communicator);
    std::array<int64_t, 2> sizes = {2, 3}, transposed = {1, 4};
    BatonView tensor{gpu.getDevice(), sizeof(int), 2, sizes.data(), nullptr};
    if (rank == 0) {
      cuMemcpyHtoDAsync(gpu.memory, gpu.pinned, kBytes, gpu.stream);
      tensor.strides = transposed.data();
      channel.send(tensor, gpu.stream).wait();
    } else {
      channel.prefetch(tensor, gpu.stream);
      EXPECT_EQ(channel.take(), tensor.data);
      cuMemcpyDtoHAsync(gpu.pinned, gpu.memory, 6 * sizeof(int), gpu.stream);
      while (cuStreamQuery(gpu.stream) != CUDA_SUCCESS)
        ;
      EXPECT_EQ(std::vector(gpu.pinned, gpu.pinned + 6),
                (std::vector{0, 4, 8, 1, 5, 9}));
    }
  }
  ncclCommDestroy(communicator);
}

/// A first send would block behind the receive, had the set-up not connected.
static void postBothWays(int rank, const ncclUniqueId &id) {
  Gpu gpu(rank + 3);
  ncclComm_t communicator = nullptr;
  ncclCommInitRank(&communicator, 2, id, rank);
  {
    api::Channel channel(30);
    channel.setUpNccl(communicator);
    int64_t size = 1;
    BatonView in{gpu.getDevice(), sizeof(int), 1, &size, nullptr};
    BatonView out{gpu.getDevice() + 1, sizeof(int), 1, &size, nullptr};
    if (rank == 0)
      channel.prefetch(in, gpu.stream);
    auto sent = channel.send(out, gpu.stream);
    if (rank == 1)
      channel.prefetch(in, gpu.stream);
    EXPECT_EQ(channel.take(), in.data);
    sent.wait();
  }
  ncclCommDestroy(communicator);
}

TEST(Api, ChannelConnectsBothWaysAsItIsSetUp) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  std::jthread first(postBothWays, 0, id);
  postBothWays(1, id);
}

TEST(Api, ChannelAdoptsACommunicator) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  std::jthread sender(runRank, 0, id);
  runRank(1, id);
}
