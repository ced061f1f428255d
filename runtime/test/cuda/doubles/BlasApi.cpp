// The part of cuBLASLt that Baton uses, on the simulated GPUs.

#include "Floats.h"
#include "Gpu.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <cublasLt.h>
#include <map>
#include <numbers>

using namespace doubles;

// NOLINTBEGIN(readability-identifier-naming): cublasLt.h names the API.
struct cublasLtContext {
  /// The stream that each workspace was first used on.
  std::map<void *, CUstream> workspaces;
};

namespace {
struct Layout {
  Float type;
  int64_t rows, columns, leading;
  int32_t batch = 1;
  int64_t batchStride = 0;

  /// The first element of one of the batch's matrices.
  std::byte *locate(const void *data, int64_t index) const {
    return resolve(reinterpret_cast<CUdeviceptr>(data) +
                       index * batchStride * countBytes(type),
                   ((columns - 1) * leading + rows) * countBytes(type));
  }
};

struct Operation {
  cublasComputeType_t compute;
  std::array<cublasOperation_t, 2> transposes = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr;
};

struct Problem {
  Operation operation;
  /// A, B, C and D.
  std::array<Layout, 4> layouts;

  /// The rows and columns of a factor, once it is transposed.
  std::pair<int64_t, int64_t> getShape(size_t factor) const {
    const Layout &layout = layouts[factor];
    return operation.transposes[factor] == CUBLAS_OP_N
               ? std::pair(layout.rows, layout.columns)
               : std::pair(layout.columns, layout.rows);
  }
  /// Problems that differ in this need other code.
  uint64_t getForm() const {
    return operation.epilogue << 8 | operation.transposes[0] << 7 |
           operation.transposes[1] << 6 |
           static_cast<unsigned>(layouts[0].type) << 3 |
           static_cast<unsigned>(layouts[3].type);
  }
  cublasStatus_t check() const;
};

struct Preference {
  uint64_t workspace = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// As in cuBLASLt, until it is told otherwise.
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

/// The words of an algorithm.
enum AlgorithmWord : uint8_t { kIdentity, kForm, kAlignment, kWorkspace };
} // namespace

cublasStatus_t Problem::check() const {
  const auto &[a, b, c, d] = layouts;
  auto [rows, depth] = getShape(0);
  if (rows != d.rows || getShape(1) != std::pair(depth, d.columns) ||
      c.rows != d.rows || c.columns != d.columns || a.batch != d.batch ||
      b.batch != d.batch || c.batch != d.batch)
    return CUBLAS_STATUS_INVALID_VALUE;
  bool isWide = operation.compute == CUBLAS_COMPUTE_64F;
  if (a.type != b.type || c.type != d.type ||
      (a.type == Float::F64) != isWide ||
      (d.type != a.type && (isWide || d.type != Float::F32)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return CUBLAS_STATUS_SUCCESS;
}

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
  std::memcpy(static_cast<void *>(&value), data, bytes);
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
  return create(operation, Operation{compute});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t
cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                               cublasLtMatmulDescAttributes_t name,
                               const void *data, size_t bytes) {
  auto &own = unwrap<Operation>(operation);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE)
    return assign(own.epilogue, data, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER)
    return assign(own.bias, data, bytes);
  return assign(own.transposes.at(name - CUBLASLT_MATMUL_DESC_TRANSA), data,
                bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_64F, CUDA_R_16F,
                                 CUDA_R_16BF};
  Layout own{
      static_cast<Float>(std::ranges::find(kTypes, type) - kTypes.begin()),
      static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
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
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(own.reductions, data, bytes);
  return assign(
      own.alignments.at(name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
      data, bytes);
}

static Problem gather(cublasLtMatmulDesc_t operation, auto... layouts) {
  return {unwrap<Operation>(operation), {unwrap<Layout>(layouts)...}};
}

/// Like the real one, it has other code for other sizes and alignments, and
/// promises no epilogue for the worst of those.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t, cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t a,
    cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c,
    cublasLtMatrixLayout_t d, cublasLtMatmulPreference_t preference, int,
    cublasLtMatmulHeuristicResult_t *results, int *count) {
  Problem problem = gather(operation, a, b, c, d);
  const auto &wish = unwrap<Preference>(preference);
  const Layout &out = problem.layouts[3];
  uint32_t alignment = std::ranges::min(wish.alignments);
  *count = 0;
  if (cublasStatus_t status = problem.check())
    return status;
  if (problem.operation.epilogue != CUBLASLT_EPILOGUE_DEFAULT && alignment < 4)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (countBytes(out.type) == 2 &&
      wish.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
    breach("cuBLASLt is allowed to keep partial sums in 16 bits");
  *count = 1;
  *results = {};
  uint64_t *words = results->algo.data;
  words[kForm] = problem.getForm();
  words[kAlignment] = alignment;
  words[kWorkspace] = std::min<uint64_t>(wish.workspace, 1024);
  words[kIdentity] =
      words[kForm] << 32 | alignment << 8 |
      std::bit_width(static_cast<uint64_t>(out.rows * out.columns));
  results->workspaceSize = words[kWorkspace];
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t
cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t operation,
                        cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                        cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                        const cublasLtMatmulAlgo_t *algorithm,
                        cublasLtMatmulHeuristicResult_t *result) {
  Problem problem = gather(operation, a, b, c, d);
  result->workspaceSize = algorithm->data[kWorkspace];
  return algorithm->data[kForm] == problem.getForm()
             ? problem.check()
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t
cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *,
                                  cublasLtMatmulAlgoCapAttributes_t name,
                                  void *data, size_t bytes, size_t *written) {
  if (name != CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT ||
      bytes != sizeof(int32_t))
    return CUBLAS_STATUS_INVALID_VALUE;
  *static_cast<int32_t *>(data) = 1;
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

/// A factor once it is transposed, without gaps between its columns.
template <typename Sum>
static std::vector<Sum> pack(const Problem &problem, size_t factor,
                             const std::byte *data) {
  const Layout &layout = problem.layouts[factor];
  Float type = problem.operation.compute == CUBLAS_COMPUTE_32F_FAST_TF32
                   ? Float::Tf32
                   : layout.type;
  bool isPlain = problem.operation.transposes[factor] == CUBLAS_OP_N;
  int64_t down = isPlain ? 1 : layout.columns;
  int64_t across = isPlain ? layout.rows : 1;
  std::vector<Sum> values(layout.rows * layout.columns);
  // In bands of columns, so that transposing stays in the cache.
  for (int64_t first = 0; first < layout.columns; first += 16)
    for (int64_t row = 0; row < layout.rows; ++row)
      for (int64_t column = first;
           column < std::min(first + 16, layout.columns); ++column)
        values[row * down + column * across] =
            load(type, data, column * layout.leading + row);
  return values;
}

/// In tiles of the left factor that stay in the cache.
template <typename Sum>
static std::vector<Sum> multiply(const std::vector<Sum> &left,
                                 const std::vector<Sum> &right, int64_t rows,
                                 int64_t columns) {
  constexpr int64_t kHeight = 512, kDepth = 64;
  int64_t depth = std::ssize(left) / rows;
  std::vector<Sum> sums(rows * columns);
  for (int64_t top = 0; top < rows; top += kHeight)
    for (int64_t first = 0; first < depth; first += kDepth)
      for (int64_t column = 0; column < columns; ++column)
        for (int64_t k = first; k < std::min(first + kDepth, depth); ++k) {
          Sum *__restrict to = &sums[column * rows + top];
          const Sum *from = &left[k * rows + top];
          Sum factor = right[column * depth + k];
          for (int64_t row = 0; row < std::min(kHeight, rows - top); ++row)
            to[row] += from[row] * factor;
        }
  return sums;
}

static double activate(uint32_t epilogue, double x) {
  if (epilogue & CUBLASLT_EPILOGUE_GELU)
    return x / 2 *
           (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                          (x + 0.044715 * x * x * x)));
  // cuBLASLt does not promise to keep a NaN.
  return epilogue & CUBLASLT_EPILOGUE_RELU ? std::fmax(x, 0) : x;
}

template <typename Sum>
static void compute(const Problem &problem,
                    const std::array<const void *, 4> &data, bool hasAddend) {
  const auto &[a, b, c, d] = problem.layouts;
  uint32_t epilogue = problem.operation.epilogue;
  const std::byte *bias =
      epilogue & CUBLASLT_EPILOGUE_BIAS
          ? resolve(problem.operation.bias, d.rows * countBytes(d.type))
          : nullptr;
  for (int64_t index = 0; index < d.batch; ++index) {
    std::vector<Sum> sums = multiply(
        pack<Sum>(problem, 0, a.locate(data[0], index)),
        pack<Sum>(problem, 1, b.locate(data[1], index)), d.rows, d.columns);
    const std::byte *addend = hasAddend ? c.locate(data[2], index) : nullptr;
    std::byte *out = d.locate(data[3], index);
    for (int64_t column = 0; column < d.columns; ++column)
      for (int64_t row = 0; row < d.rows; ++row) {
        double sum = sums[column * d.rows + row];
        if (addend)
          sum += load(c.type, addend, column * c.leading + row);
        if (bias)
          sum += load(d.type, bias, row);
        store(d.type, out, column * d.leading + row, activate(epilogue, sum));
      }
  }
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *c, cublasLtMatrixLayout_t cLayout, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  auto held = lock();
  Problem problem = gather(operation, aLayout, bLayout, cLayout, dLayout);
  std::array<const void *, 4> data = {a, b, c, d};
  bool isWide = problem.operation.compute == CUBLAS_COMPUTE_64F;
  auto read = [&](const void *scalar) {
    return load(isWide ? Float::F64 : Float::F32,
                static_cast<const std::byte *>(scalar), 0);
  };
  bool hasAddend = read(beta) == 1;
  if (cublasStatus_t status = problem.check())
    return status;
  if (read(alpha) != 1 || (!hasAddend && read(beta) != 0) ||
      algorithm->data[kForm] != problem.getForm() ||
      workspaceBytes < algorithm->data[kWorkspace])
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (c == d && cLayout != dLayout)
    breach("a product in place has two descriptors for its result");
  for (size_t i = 0; i < data.size(); ++i) {
    const Layout &layout = problem.layouts[i];
    if ((reinterpret_cast<uintptr_t>(data[i]) |
         (layout.batchStride | layout.leading) * countBytes(layout.type)) %
            algorithm->data[kAlignment] !=
        0)
      breach("a matrix is less aligned than cuBLASLt was told");
  }
  if (problem.operation.epilogue & CUBLASLT_EPILOGUE_BIAS &&
      reinterpret_cast<uintptr_t>(problem.operation.bias) % 16 != 0)
    breach("a bias is not aligned to 16 bytes");
  if (handle->workspaces.try_emplace(workspace, stream).first->second != stream)
    breach("two streams share a cuBLASLt workspace");
  if (requireContext().loadedGemms.insert(algorithm->data[kIdentity]).second) {
    if (stream->captured)
      breach("a GEMM's code is loaded during a capture");
    block("loading a GEMM's code");
  }
  enqueue(stream, [=] {
    resolve(workspace, workspaceBytes);
    (isWide ? compute<double> : compute<float>)(problem, data, hasAddend);
  });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
