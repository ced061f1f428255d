// The doubles must be as unforgiving as the libraries that they stand in for.

#include "Gpu.h"
#include "Reductions.h"

#include <array>
#include <bit>
#include <cmath>
#include <cublasLt.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nccl.h>
#include <utility>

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

  void *at(size_t offset) const {
    return std::bit_cast<void *>(memory + offset);
  }

  /// Each query lets the doubles take some steps, and none needs many.
  bool isSoonIdle() const {
    for (int poll = 0; poll < 1000; ++poll)
      if (cuStreamQuery(stream) == CUDA_SUCCESS)
        return true;
    return false;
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
  EXPECT_BREACH(
      (doubles::enqueue(gpu.stream, doubles::Work{[] { return false; }}),
       cuStreamSynchronize(gpu.stream)),
      "Synchronize may block");
  EXPECT_BREACH(gpu.launch(32), "loading a kernel may block");
  gpu.read(0);
}

TEST(Doubles, AllowBlockingOnceARunHasEnded) {
  Gpu gpu;
  cuMemcpyAsync(gpu.memory, gpu.memory + 4, 4, gpu.stream);
  gpu.read(0);
  cuStreamSynchronize(gpu.stream);
  gpu.launch(32);
  EXPECT_EQ(gpu.read(3), 9U);
}

TEST(Doubles, BindAWaitToTheLatestRecord) {
  Gpu first;
  Gpu second;
  CUevent event = nullptr;
  cuEventCreate(&event, 0);
  bool isOpen = false;
  doubles::enqueue(first.stream, doubles::Work{[&] { return isOpen; }});
  cuEventRecord(event, first.stream);
  cuStreamWaitEvent(second.stream, event, 0);
  Gpu third;
  cuEventRecord(event, third.stream);
  EXPECT_FALSE(second.isSoonIdle());
  EXPECT_EQ(cuEventQuery(event), CUDA_SUCCESS);
  isOpen = true;
  EXPECT_TRUE(second.isSoonIdle());
  cuEventDestroy(event);
}

TEST(Doubles, RefuseStreamOrderedMemoryOnAnotherStreamWithoutAnEvent) {
  Gpu owner;
  Gpu other;
  auto race = [&] {
    doubles::enqueue(owner.stream, doubles::Work{[] { return false; }});
    CUdeviceptr early = 0;
    cuMemAllocAsync(&early, 4, owner.stream);
    cuMemsetD8Async(early, 0, 4, other.stream);
    other.read(0);
  };
  EXPECT_BREACH(race(), "not in live");
}

TEST(Doubles, LackHostCallbacksAndCallsThatAlwaysBlock) {
  ASSERT_NE(dlsym(RTLD_DEFAULT, "cuLaunchKernel"), nullptr);
  for (const char *name : {"cuLaunchHostFunc", "cuStreamAddCallback",
                           "cuMemcpy", "cuMemcpyHtoD_v2", "cuCtxSynchronize"})
    EXPECT_EQ(dlsym(RTLD_DEFAULT, name), nullptr) << name;
}

TEST(Doubles, RefuseNewPtx) {
  Gpu gpu;
  CUmodule module = nullptr;
  EXPECT_EQ(cuModuleLoadData(&module, ".version 8.5\n.target sm_80"),
            CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST(Doubles, RefuseASharedWorkspaceAndUndeclaredAlignment) {
  Gpu gpu;
  Gpu other;
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  cublasLtCreate(&handle);
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, 1, 1, 64);
  cublasLtMatmulPreferenceCreate(&preference);
  cublasLtMatmulAlgoGetHeuristic(handle, operation, layout, layout, layout,
                                 layout, preference, 1, &best, &count);
  auto multiply = [&](size_t offset, CUstream stream) {
    float one = 1, zero = 0;
    return cublasLtMatmul(handle, operation, &one, gpu.at(offset), layout,
                          gpu.at(0), layout, &zero, other.at(0), layout,
                          other.at(0), layout, &best.algo, gpu.at(64), 64,
                          stream);
  };
  EXPECT_BREACH((doubles::beginRun(), multiply(0, gpu.stream)),
                "loading a GEMM's code may block");
  EXPECT_BREACH(multiply(16, gpu.stream), "less aligned");
  EXPECT_EQ(multiply(0, gpu.stream), CUBLAS_STATUS_SUCCESS);
  EXPECT_BREACH(multiply(0, other.stream), "share a cuBLASLt workspace");
  gpu.read(0);
  cublasLtMatmulPreferenceDestroy(preference);
  cublasLtMatrixLayoutDestroy(layout);
  cublasLtMatmulDescDestroy(operation);
  cublasLtDestroy(handle);
}

namespace {
/// One of two ranks, on a communicator that does not block.
struct End {
  /// Returns once the call is on the stream.
  void post(bool sends, size_t bytes = Gpu::kBytes) const {
    cuCtxSetCurrent(gpu.context);
    sends
        ? ncclSend(gpu.at(0), bytes, ncclInt8, peer, communicator, gpu.stream)
        : ncclRecv(gpu.at(0), bytes, ncclInt8, peer, communicator, gpu.stream);
    settle(communicator);
  }
  void reduce(void *data, size_t count, ncclDataType_t type,
              ncclRedOp_t op) const {
    cuCtxSetCurrent(gpu.context);
    ncclAllReduce(data, data, count, type, op, communicator, gpu.stream);
    settle(communicator);
  }

  Gpu &gpu;
  int peer;
  ncclComm_t communicator = nullptr;
};

struct Pair {
  Pair() {
    std::array ends = connect(firstGpu, secondGpu);
    settle(first.communicator = ends[0]);
    settle(second.communicator = ends[1]);
  }
  Pair(const Pair &) = delete;
  Pair &operator=(const Pair &) = delete;
  ~Pair() {
    abort();
    EXPECT_TRUE(firstGpu.isSoonIdle() && secondGpu.isSoonIdle());
  }
  void abort() {
    for (End *end : {&first, &second})
      if (end->communicator)
        ncclCommAbort(std::exchange(end->communicator, nullptr));
  }

  Gpu firstGpu{0}, secondGpu{1};
  End first{firstGpu, 1}, second{secondGpu, 0};
};
} // namespace

TEST(Doubles, HoldASendUntilItsReceiveRuns) {
  Pair pair;
  pair.secondGpu.launch(32);
  pair.second.post(/*sends=*/true);
  ASSERT_FALSE(pair.secondGpu.isSoonIdle());
  CUdeviceptr more = 0;
  EXPECT_BREACH(cuMemAlloc(&more, 4), "a transfer is pending");
  EXPECT_BREACH(pair.second.post(/*sends=*/false),
                "the first ncclRecv from 0 may block");
  EXPECT_BREACH(std::thread([&] { pair.second.post(/*sends=*/true); }).join(),
                "two threads issue");
  pair.first.post(/*sends=*/false);
  EXPECT_EQ(pair.firstGpu.read(9), 81U);
}

TEST(Doubles, HangOnSizesThatDiffer) {
  Pair pair;
  pair.first.post(/*sends=*/true, 8);
  pair.second.post(/*sends=*/false, 4);
  EXPECT_FALSE(pair.secondGpu.isSoonIdle());
}

TEST(Doubles, QueueNothingUntilAGroupHasEndedAndBeenPolled) {
  Pair pair;
  End &end = pair.second;
  auto send = [&] {
    return ncclSend(end.gpu.at(0), Gpu::kBytes, ncclInt8, 0, end.communicator,
                    end.gpu.stream);
  };
  ncclGroupStart();
  send();
  settle(end.communicator);
  EXPECT_TRUE(end.gpu.isSoonIdle());
  EXPECT_EQ(ncclGroupEnd(), ncclInProgress);
  EXPECT_TRUE(end.gpu.isSoonIdle());
  EXPECT_BREACH(send(), "in progress");
  settle(end.communicator);
  EXPECT_FALSE(end.gpu.isSoonIdle());
  EXPECT_BREACH((pair.first.post(/*sends=*/false), pair.firstGpu.read(0)),
                "grouped on one side");
}

TEST(Doubles, RefuseATransferInAGraph) {
  Pair pair;
  EXPECT_BREACH((cuStreamBeginCapture(pair.secondGpu.stream,
                                      CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
                 pair.second.post(/*sends=*/true)),
                "captured in a graph");
}

/// Each rank receives on one communicator, and then sends on another.
static bool doCrossedTransfersEnd(const char *queues) {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", queues, 1);
  Pair there, back;
  unsetenv("CUDA_DEVICE_MAX_CONNECTIONS");
  for (Pair *pair : {&there, &back}) {
    pair->first.post(pair == &there);
    pair->second.post(pair == &back);
    EXPECT_TRUE(pair->firstGpu.isSoonIdle() && pair->secondGpu.isSoonIdle());
  }
  back.first.post(/*sends=*/false);
  there.second.post(/*sends=*/false);
  there.first.post(/*sends=*/true);
  back.second.post(/*sends=*/true);
  bool end = there.secondGpu.isSoonIdle();
  back.abort();
  there.abort();
  EXPECT_TRUE(there.firstGpu.isSoonIdle() && there.secondGpu.isSoonIdle());
  return end;
}

TEST(Doubles, DeadlockOnAnInconsistentOrderWithOneHardwareQueue) {
  EXPECT_TRUE(doCrossedTransfersEnd("8"));
  EXPECT_FALSE(doCrossedTransfersEnd("1"));
}

TEST(Doubles, ConnectACollectiveAgainForALargerSize) {
  Pair pair;
  for (size_t count : {1, 2}) {
    for (End *end : {&pair.first, &pair.second})
      end->reduce(end->gpu.at(0), count, ncclInt32, ncclSum);
    ASSERT_TRUE(pair.firstGpu.isSoonIdle() && pair.secondGpu.isSoonIdle());
  }
  EXPECT_BREACH(pair.second.reduce(nullptr, 1 << 20, ncclInt32, ncclSum),
                "the first ncclAllReduce by ring may block");
}

TEST(Doubles, DropANanAndRoundASumAtEachRank) {
  auto reduce = []<typename Element>(std::array<Element, 3> terms,
                                     ncclDataType_t type, ncclRedOp_t op) {
    Element total{};
    doubles::reduceBlocks(reinterpret_cast<std::byte *>(terms.data()), 3,
                          reinterpret_cast<std::byte *>(&total), 1, type, op);
    return total;
  };
  EXPECT_EQ(reduce(std::array{NAN, 2.0F, 1.0F}, ncclFloat32, ncclMax), 2);
  EXPECT_EQ(reduce(std::array{2.0F, 1.0F, NAN}, ncclFloat32, ncclMin), 1);
  constexpr uint16_t kOne = 0x3f80, kTwoToTheEighth = 0x4380;
  EXPECT_EQ(
      reduce(std::array{kTwoToTheEighth, kOne, kOne}, ncclBfloat16, ncclSum),
      kTwoToTheEighth);
}

TEST(Doubles, RefuseTwoNcclRanksOnOneGpu) {
  Gpu gpu;
  for (ncclComm_t end : connect(gpu, gpu)) {
    EXPECT_EQ(settle(end), ncclInvalidUsage);
    ncclCommAbort(end);
  }
}
