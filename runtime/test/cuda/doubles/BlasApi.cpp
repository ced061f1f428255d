// The part of cuBLASLt that Baton uses, on the simulated GPUs.

#include "Gpu.h"
#include "Ptx.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <cublasLt.h>

using namespace doubles;

// NOLINTBEGIN(readability-identifier-naming): cublasLt.h names the API.
struct cublasLtContext {
  /// The stream that each workspace was first used on.
  std::map<void *, CUstream> workspaces;
};

namespace {
struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batchStride = 0;

  size_t getElementBytes() const {
    if (type == CUDA_R_64F)
      return 8;
    return type == CUDA_R_32F ? 4 : 2;
  }
  /// The first element of one of the batch's matrices.
  std::byte *locate(const void *data, int64_t index) const {
    return resolve(reinterpret_cast<CUdeviceptr>(data) +
                       index * batchStride * getElementBytes(),
                   ((columns - 1) * leading + rows) * getElementBytes());
  }
};

struct Preference {
  uint64_t workspace = 0;
  /// As in cuBLASLt, until it is told otherwise.
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

/// The words of an algorithm.
enum AlgorithmWord : uint8_t { kIdentity, kAlignment, kWorkspace };
} // namespace

template <typename Own, typename Handle>
static Own &unwrap(Handle handle) {
  return *reinterpret_cast<Own *>(handle);
}

template <typename Own, typename Handle>
static cublasStatus_t create(Handle *handle, Own value) {
  *handle = reinterpret_cast<Handle>(new Own(std::move(value)));
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Own, typename Handle>
static cublasStatus_t destroy(Handle handle) {
  delete reinterpret_cast<Own *>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Value>
static cublasStatus_t assign(Value &value, const void *data, size_t bytes) {
  if (bytes != sizeof value)
    return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&value, data, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusString(cublasStatus_t) {
  return "an error of the double";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  auto held = lock();
  block("cublasLtCreate");
  return create(handle, cublasLtContext());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  if (scale != (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(operation, compute);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<cublasComputeType_t>(operation);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  Layout own{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns),
             leading};
  return leading < own.rows ? CUBLAS_STATUS_INVALID_VALUE : create(layout, own);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t
cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                 cublasLtMatrixLayoutAttribute_t name,
                                 const void *data, size_t bytes) {
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return assign(unwrap<Layout>(layout).batch, data, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return assign(unwrap<Layout>(layout).batchStride, data, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t
cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return create(preference, Preference());
}

cublasStatus_t
cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t
cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                     cublasLtMatmulPreferenceAttributes_t name,
                                     const void *data, size_t bytes) {
  auto &own = unwrap<Preference>(preference);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(own.workspace, data, bytes);
  return assign(
      own.alignments.at(name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
      data, bytes);
}

/// Like the real one, it has other code for other sizes and alignments.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int,
    cublasLtMatmulHeuristicResult_t *results, int *count) {
  const auto &wish = unwrap<Preference>(preference);
  const auto &out = unwrap<Layout>(d);
  *count = 1;
  *results = {};
  uint64_t *words = results->algo.data;
  words[kAlignment] = std::ranges::min(wish.alignments);
  words[kWorkspace] = std::min<uint64_t>(wish.workspace, 1024);
  words[kIdentity] =
      words[kAlignment] << 16 | unwrap<Layout>(a).type << 8 |
      std::bit_width(static_cast<uint64_t>(out.rows * out.columns));
  results->workspaceSize = words[kWorkspace];
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t,
                        cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t,
                        cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                        const cublasLtMatmulAlgo_t *algorithm,
                        cublasLtMatmulHeuristicResult_t *result) {
  result->workspaceSize = algorithm->data[kWorkspace];
  return (algorithm->data[kIdentity] >> 8 & 0xff) == unwrap<Layout>(a).type
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

/// The matrix without gaps between its columns.
template <typename Sum>
static std::vector<Sum> load(const Layout &layout, const std::byte *data,
                             bool tf32) {
  std::vector<Sum> values(layout.rows * layout.columns);
  size_t bytes = layout.getElementBytes();
  for (int64_t column = 0; column < layout.columns; ++column) {
    const std::byte *source = data + column * layout.leading * bytes;
    Sum *destination = &values[column * layout.rows];
    std::memcpy(destination, source, layout.rows * bytes);
    for (int64_t row = 0; (bytes == 2 || tf32) && row < layout.rows; ++row) {
      uint32_t bits = 0;
      std::memcpy(&bits, source + row * bytes, bytes);
      destination[row] =
          tf32 ? std::bit_cast<float>(bits >> 13 << 13)
               : ptx::decodeHalf({layout.type == CUDA_R_16F ? 'f' : 'h', 16},
                                 bits);
    }
  }
  return values;
}

template <typename Sum>
static void multiply(const std::array<Layout, 3> &layouts,
                     const std::array<const void *, 3> &data, bool tf32) {
  const auto &[a, b, d] = layouts;
  for (int64_t index = 0; index < d.batch; ++index) {
    std::vector<Sum> left = load<Sum>(a, a.locate(data[0], index), tf32);
    std::vector<Sum> right = load<Sum>(b, b.locate(data[1], index), tf32);
    auto *out = reinterpret_cast<Sum *>(d.locate(data[2], index));
    for (int64_t column = 0; column < d.columns; ++column, out += d.leading) {
      std::fill_n(out, d.rows, 0);
      for (int64_t k = 0; k < a.columns; ++k)
        for (int64_t row = 0; row < d.rows; ++row)
          out[row] += left[k * a.rows + row] * right[column * b.rows + k];
    }
  }
}

template <typename Sum>
static bool isPlainProduct(const void *alpha, const void *beta) {
  return *static_cast<const Sum *>(alpha) == 1 &&
         *static_cast<const Sum *>(beta) == 0;
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *, cublasLtMatrixLayout_t, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  auto held = lock();
  std::array layouts = {unwrap<Layout>(aLayout), unwrap<Layout>(bLayout),
                        unwrap<Layout>(dLayout)};
  std::array<const void *, 3> data = {a, b, d};
  auto compute = unwrap<cublasComputeType_t>(operation);
  bool wide = compute == CUBLAS_COMPUTE_64F;
  const auto &[left, right, out] = layouts;
  if (left.rows != out.rows || left.columns != right.rows ||
      right.columns != out.columns || left.batch != out.batch ||
      right.batch != out.batch || left.type != right.type ||
      (left.type == CUDA_R_64F) != wide ||
      out.type != (wide ? CUDA_R_64F : CUDA_R_32F) ||
      !(wide ? isPlainProduct<double> : isPlainProduct<float>)(alpha, beta) ||
      workspaceBytes < algorithm->data[kWorkspace])
    return CUBLAS_STATUS_NOT_SUPPORTED;
  for (size_t i = 0; i < data.size(); ++i)
    if ((reinterpret_cast<uintptr_t>(data[i]) |
         layouts[i].batchStride * layouts[i].getElementBytes()) %
            algorithm->data[kAlignment] !=
        0)
      breach("a matrix is less aligned than cuBLASLt was told");
  if (handle->workspaces.try_emplace(workspace, stream).first->second != stream)
    breach("two streams share a cuBLASLt workspace");
  if (requireContext().loadedGemms.insert(algorithm->data[kIdentity]).second) {
    if (stream->captured)
      breach("a GEMM's code is loaded during a capture");
    block("loading a GEMM's code");
  }
  enqueue(stream, [=] {
    resolve(workspace, workspaceBytes);
    (wide ? multiply<double>
          : multiply<float>)(layouts, data,
                             compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
