// The doubles must be as unforgiving as the libraries that they stand in for.

#include "Gpu.h"

#include <array>
#include <bit>
#include <gtest/gtest.h>
#include <nccl.h>

#define EXPECT_BREACH(statement, rule)                                         \
  EXPECT_EXIT(statement, testing::ExitedWithCode(doubles::kBreachStatus), rule)

/// Thread i stores i * i to element i.
constexpr const char *kSquares = R"(
.target sm_80
.visible .entry squares(.param .u64 .ptr .align 1 out) {
  .reg .b32 %r<3>;
  ld.param.b64 %rd1, [out];
  mov.u32 %r1, %tid.x;
  mul.lo.s32 %r2, %r1, %r1;
  mad.wide.u32 %rd2, %r1, 4, %rd1;
  st.global.b32 [%rd2], %r2;
  ret;
})";

namespace {
/// One of the GPUs, which becomes current, with a stream and some memory.
struct Gpu {
  static constexpr size_t kBytes = 128;

  explicit Gpu(int ordinal = 0) {
    cuDevicePrimaryCtxRetain(&context, ordinal);
    cuCtxSetCurrent(context);
    cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, 0);
    cuMemAlloc(&memory, kBytes);
    cuMemHostAlloc(reinterpret_cast<void **>(&pinned), kBytes, 0);
    cuModuleLoadData(&module, kSquares);
    cuModuleGetFunction(&squares, module, "squares");
  }
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu() {
    cuCtxSetCurrent(context);
    cuStreamDestroy(stream);
    cuModuleUnload(module);
    cuMemFree(memory);
    cuMemFreeHost(pinned);
  }

  void launch(unsigned threads) {
    void *parameter = &memory;
    cuLaunchKernel(squares, 1, 1, 1, threads, 1, 1, 0, stream, &parameter,
                   nullptr);
  }

  uint32_t read(size_t index) const {
    cuMemcpyDtoHAsync(pinned, memory, kBytes, stream);
    while (cuStreamQuery(stream) != CUDA_SUCCESS)
      ;
    return pinned[index];
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  uint32_t *pinned = nullptr;
  CUmodule module = nullptr;
  CUfunction squares = nullptr;
};
} // namespace

static ncclResult_t settle(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress)
    ncclCommGetAsyncError(communicator, &state);
  return state;
}

/// Leaves `second` current.
static std::array<ncclComm_t, 2> connect(const Gpu &first, const Gpu &second) {
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  std::array<ncclComm_t, 2> ends{};
  for (int rank : {0, 1}) {
    cuCtxSetCurrent((rank == 0 ? first : second).context);
    ncclCommInitRankConfig(&ends[rank], 2, id, rank, &config);
  }
  return ends;
}

TEST(Doubles, PoisonNewMemoryAndRunKernels) {
  Gpu gpu;
  EXPECT_EQ(gpu.read(7), UINT32_MAX);
  gpu.launch(32);
  EXPECT_EQ(gpu.read(7), 49U);
}

TEST(Doubles, RefuseAccessOutsideLiveMemory) {
  Gpu gpu;
  EXPECT_BREACH((gpu.launch(64), gpu.read(0)), "not in live");
  EXPECT_BREACH((cuMemFree(gpu.memory), gpu.read(0)), "not in live");
}

TEST(Doubles, RefusePageableCopiesAndTheDefaultStream) {
  Gpu gpu;
  uint32_t pageable = 0;
  EXPECT_BREACH(
      (cuMemcpyHtoDAsync(gpu.memory, &pageable, 4, gpu.stream), gpu.read(0)),
      "not in live");
  EXPECT_BREACH(cuMemsetD8Async(gpu.memory, 0, 4, nullptr), "default stream");
}

TEST(Doubles, RefuseMisusedEvents) {
  Gpu gpu;
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  EXPECT_BREACH(cuStreamWaitEvent(gpu.stream, event, 0), "never recorded");
  EXPECT_BREACH(
      (cuStreamBeginCapture(gpu.stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
       cuEventRecord(event, gpu.stream)),
      "in a graph");
  cuEventDestroy(event);
}

TEST(Doubles, RefuseToBlockOnceARunHasBegun) {
  Gpu gpu;
  cuMemcpyAsync(gpu.memory, gpu.memory + 4, 4, gpu.stream);
  CUdeviceptr more = 0;
  void *pinned = nullptr;
  EXPECT_BREACH(cuMemAlloc(&more, 4), "cuMemAlloc may block");
  EXPECT_BREACH(cuMemHostAlloc(&pinned, 4, 0), "cuMemHostAlloc may block");
  EXPECT_BREACH(cuMemFree(gpu.memory), "cuMemFree may block");
  EXPECT_BREACH(cuStreamSynchronize(gpu.stream), "Synchronize may block");
  EXPECT_BREACH(gpu.launch(32), "loading a kernel may block");
  gpu.read(0);
}

TEST(Doubles, HoldASendUntilItsReceiveRuns) {
  Gpu receiver(0);
  Gpu sender(1);
  auto [receiving, sending] = connect(receiver, sender);
  ASSERT_EQ(settle(sending), ncclSuccess);
  sender.launch(32);
  auto send = [&, end = sending] {
    return ncclSend(std::bit_cast<void *>(sender.memory), Gpu::kBytes, ncclInt8,
                    0, end, sender.stream);
  };
  EXPECT_EQ(send(), ncclInProgress);
  EXPECT_BREACH(send(), "in progress");
  settle(sending);
  for (int poll = 0; poll < 100; ++poll)
    ASSERT_EQ(cuStreamQuery(sender.stream), CUDA_ERROR_NOT_READY);
  CUdeviceptr more = 0;
  EXPECT_BREACH(cuMemAlloc(&more, 4), "a transfer is pending");

  cuCtxSetCurrent(receiver.context);
  settle(receiving);
  ncclRecv(std::bit_cast<void *>(receiver.memory), Gpu::kBytes, ncclInt8, 1,
           receiving, receiver.stream);
  settle(receiving);
  EXPECT_EQ(receiver.read(9), 81U);
  cuCtxSetCurrent(sender.context);
  sender.read(0);
  ncclCommDestroy(sending);
  ncclCommDestroy(receiving);
}

TEST(Doubles, RefuseTwoNcclRanksOnOneGpu) {
  Gpu gpu;
  for (ncclComm_t end : connect(gpu, gpu)) {
    EXPECT_EQ(settle(end), ncclInvalidUsage);
    ncclCommAbort(end);
  }
}
