// The public offloader, on the doubles' GPUs.

#include "TestGpu.h"
#include "baton/runtime/Runtime.h"

#include <array>
#include <gtest/gtest.h>

namespace api = baton::runtime;
using namespace doubles;

/// Other tests leave their GPUs running, where nothing may be pinned.
constexpr int kFirstGpu = 5;
constexpr std::array<int64_t, 1> kDense = {kCount};

namespace {
class GpuOffloads : public testing::TestWithParam<bool> {
protected:
  static api::Offloader make() {
    BatonOffloaderOptions options{};
    options.poolBytes = 4096;
    options.usesGpus = 1;
    options.gpu = kFirstGpu;
    options.completesInline = GetParam();
    return api::Offloader(options);
  }

  void TearDown() override {
    unsetenv("BATON_DOUBLE_FAULTS");
    unsetenv("BATON_DOUBLE_PINNABLE");
  }
};
} // namespace

/// Its data is still on its way there.
static BatonNamedTensor produce(const char *key, Gpu &gpu, int ordinal) {
  cuMemcpyHtoDAsync(gpu.memory, gpu.pinned, kBytes, gpu.stream);
  return {key,
          {gpu.getDevice(), sizeof(int), 1, kDense.data(), nullptr},
          1,
          ordinal,
          gpu.stream};
}

static std::vector<int> read(const BatonView &view, size_t count) {
  return {static_cast<int *>(view.data), static_cast<int *>(view.data) + count};
}

TEST_P(GpuOffloads, WaitForEachTensorsOwnStreamAndGpu) {
  api::Offloader offloader = make();
  EXPECT_TRUE(offloader.isPinned());
  Gpu near(kFirstGpu);
  BatonNamedTensor dense = produce("dense", near, kFirstGpu);
  Gpu far(kFirstGpu + 1);
  BatonNamedTensor strided = produce("strided", far, kFirstGpu + 1);
  std::array<int64_t, 2> sizes = {2, 3}, transposed = {1, 4};
  strided.view = {far.getDevice(), 4, 2, sizes.data(), transposed.data()};
  BatonNamedTensor host{
      "host", {near.pinned, 4, 1, kDense.data(), nullptr}, 0, 0, nullptr};
  CUcontext before = nullptr, after = nullptr;
  cuCtxGetCurrent(&before);
  api::OffloadTicket ticket =
      offloader.offload(std::array{dense, strided, host});
  std::vector expected(near.pinned, near.pinned + kCount);
  EXPECT_EQ(read(ticket.get("dense"), kCount), expected);
  EXPECT_EQ(read(ticket.get("host"), kCount), expected);
  EXPECT_EQ(read(ticket.get("strided"), 6), (std::vector{0, 4, 8, 1, 5, 9}));
  cuCtxGetCurrent(&after);
  EXPECT_EQ(before, after);
}

TEST_P(GpuOffloads, FallBackToPageableMemoryAndSaySo) {
  Gpu gpu(kFirstGpu);
  setenv("BATON_DOUBLE_PINNABLE", "0", 1);
  setenv("BATON_DOUBLE_FAULTS", "pageable", 1);
  testing::internal::CaptureStderr();
  api::Offloader offloader = make();
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "baton: warning: the driver refused to pin 4096 bytes, so offloads "
            "go to pageable memory\n");
  EXPECT_FALSE(offloader.isPinned());
  api::OffloadTicket ticket =
      offloader.offload(std::array{produce("k", gpu, kFirstGpu)});
  EXPECT_EQ(read(ticket.get("k"), kCount),
            std::vector(gpu.pinned, gpu.pinned + kCount));
}

TEST_P(GpuOffloads, AFailedCopyReachesTheWaiterAndNotTheCallback) {
  Gpu gpu(kFirstGpu);
  api::Offloader offloader = make();
  setenv("BATON_DOUBLE_FAULTS", "events", 1);
  auto source = std::make_shared<int>();
  api::OffloadTicket ticket =
      offloader.offload(std::array{produce("k", gpu, kFirstGpu)}, source,
                        [](api::Offloader::Tensors) { ADD_FAILURE(); });
  EXPECT_THROW(ticket.wait(), api::Failure);
  EXPECT_EQ(source.use_count(), 1);
}

TEST_P(GpuOffloads, AGpuThatIsNotThereIsAnError) {
  Gpu gpu(kFirstGpu);
  EXPECT_THROW(make().offload(std::array{produce("k", gpu, 8 + kFirstGpu)}),
               api::Failure);
}

INSTANTIATE_TEST_SUITE_P(Inline, GpuOffloads, testing::Bool());
