// The real cuDNN must have kernels for our graphs. It can say so with no GPU,
// given a description of one.

#include "common/Error.h"
#include "drivers/cudnn/Engines.h"
#include "drivers/cudnn/Graphs.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

using namespace baton;
using namespace baton::cudnn;

namespace {
struct Model {
  int version;
  int cores;
  int sharedBytes;
};

class CudnnGraphs : public testing::TestWithParam<Model> {
protected:
  void SetUp() override;
  std::vector<Descriptor> list(const auto &work, bool allowsTensorCores) {
    return listEngines(describe(work, nullptr).operations, allowsTensorCores,
                       &device);
  }

  Descriptor device{CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR};
};
} // namespace

void CudnnGraphs::SetUp() {
  // cuDNN wants a library with the driver's name before it compiles anything.
  ASSERT_TRUE(dlopen("libcuda.so.1", RTLD_NOW) ||
              dlopen(BATON_DRIVER_STUB, RTLD_NOW))
      << dlerror();
  std::string json =
      concat(R"({"deviceVer": )", GetParam().version,
             R"(, "multiProcessorCount": )", GetParam().cores,
             R"(, "maxSharedMemoryPerBlockOptin": )", GetParam().sharedBytes,
             R"(, "driverVer": )", cudnnGetCudartVersion(), R"(,
  "deviceName": "a GPU", "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0,
  "warpSize": 32, "maxCtasPerSM": 32, "supportCoopLaunch": 1,
  "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
  "oversizedSharedMemoryPerBlock": 0,
  "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64],
  "totalGlobalMem": 80000000000, "l2CacheSize": 41943040,
  "memoryBusWidth": 5120, "smClockRateKHz": 1500000, "memClockRateKHz": 2000000})");
  device
      .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
           json.c_str(), json.size() + 1)
      .finalize();
}

/// Packed, with its second dimension last or not.
static BatonStrided makeTensor(int64_t a, int64_t b, int64_t c, int64_t d,
                               bool isLast = false) {
  alignas(16) static char somewhere;
  if (isLast)
    return {&somewhere, {a, b, c, d}, {b * c * d, 1, b * d, b}};
  return {&somewhere, {a, b, c, d}, {b * c * d, c * d, d, 1}};
}

static BatonAttention makeAttention(int64_t queries, int64_t keys,
                                    int64_t features) {
  return {BATON_GEMM_BF16,
          0.125,
          0,
          makeTensor(8, 9, queries, features),
          makeTensor(8, 3, keys, features),
          makeTensor(8, 3, keys, features),
          {},
          makeTensor(8, 9, queries, features)};
}

TEST_P(CudnnGraphs, AttentionHasEngines) {
  for (auto [queries, keys, features] :
       {std::tuple{1024, 1024, 64}, {13, 13, 8}, {1, 77, 128}, {40, 24, 80}})
    for (int form = 0; form < 12; ++form) {
      BatonAttention work = makeAttention(queries, keys, features);
      work.type = form & 1 ? BATON_GEMM_F16 : BATON_GEMM_BF16;
      work.isCausal = form >> 1 & 1;
      if (form >= 4)
        work.bias = makeTensor(8, 1, queries, keys);
      // As for a mask of padded keys.
      if (form >= 8 && queries > 1)
        work.bias.strides[2] = 0;
      EXPECT_FALSE(list(work, true).empty())
          << queries << " x " << keys << " x " << features << ", form " << form;
    }
}

TEST_P(CudnnGraphs, AttentionCompiles) {
  BatonAttention work = makeAttention(1024, 1024, 64);
  work.isCausal = 1;
  work.bias = makeTensor(1, 1, 1024, 1024);
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, list(work, true).at(0));
  // What is left without a GPU is to load the compiled kernel.
  cudnnStatus_t status = cudnnBackendFinalize(plan.get());
  EXPECT_TRUE(status == CUDNN_STATUS_SUCCESS ||
              status == CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER)
      << cudnnGetErrorString(status);
}

TEST_P(CudnnGraphs, ConvolutionsHaveEngines) {
  for (int64_t type :
       {BATON_GEMM_F32, BATON_GEMM_F64, BATON_GEMM_F16, BATON_GEMM_BF16})
    for (bool isLast : {false, true})
      for (int64_t groups : {1, 4, 64}) {
        BatonConvolution work = {type,
                                 {1, 2},
                                 {2, 1},
                                 {1, 2},
                                 makeTensor(8, 64, 56, 56, isLast),
                                 makeTensor(128, 64 / groups, 3, 3, isLast),
                                 makeTensor(8, 128, 28, 56, isLast)};
        EXPECT_FALSE(list(work, type != BATON_GEMM_F32).empty())
            << "type " << type << ", channels last " << isLast << ", groups "
            << groups;
      }
}

INSTANTIATE_TEST_SUITE_P(, CudnnGraphs,
                         testing::Values(Model{800, 108, 166912},
                                         Model{900, 132, 232448},
                                         Model{1000, 148, 232448}),
                         [](const auto &info) {
                           return concat("sm_", info.param.version / 10);
                         });
