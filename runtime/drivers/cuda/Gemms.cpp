// Matrix products through cuBLASLt.
//
// cuBLASLt is column-major, so it sees each matrix transposed and is asked for
// out' = rhs' * lhs'.

#include "drivers/cuda/Gemms.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>
#include <ranges>

using namespace baton;
using namespace baton::cuda;

/// What NVIDIA recommends for Hopper, and more than older GPUs use.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;
/// No kernel gains from more, and telling more apart would multiply the plans.
constexpr uint64_t kFullAlignment = 16;
constexpr int kCandidates = 8;
constexpr int64_t kEpilogueFlags =
    BATON_PRODUCT_BIAS | BATON_PRODUCT_RELU | BATON_PRODUCT_GELU;

static void checkBlas(cublasStatus_t status, std::string_view action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(Status::RunFailure, "cuBLASLt cannot ", action, ": ",
                cublasLtGetStatusString(status));
}

namespace {
/// A batch of matrices, with the sizes that they are stored in.
struct Operand {
  Operand(BatonMatrices matrices, int64_t batch, int64_t height, int64_t width,
          int64_t element, bool isTransposed = false)
      : data(matrices.data), rows(isTransposed ? width : height),
        columns(isTransposed ? height : width),
        // The stride of a dimension of size 1 can be anything.
        batchStride(batch > 1 ? matrices.batchStride : 0),
        rowStride(rows > 1 ? matrices.rowStride : columns), element(element) {}

  cudaDataType getType() const {
    return std::array{CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF}.at(
        element);
  }
  /// Of every row of every matrix.
  uint32_t getAlignment() const {
    uint64_t bits =
        kFullAlignment | toAddress(data) |
        (batchStride | rowStride) * std::array{4, 8, 2, 2}.at(element);
    return 1U << std::countr_zero(bits);
  }

  void *data;
  int64_t rows;
  int64_t columns;
  int64_t batchStride;
  int64_t rowStride;
  int64_t element;
};
} // namespace

static int64_t getResultType(const BatonProduct &product) {
  return product.gemm.type == BATON_GEMM_F64 ||
                 product.flags & BATON_PRODUCT_NARROW
             ? product.gemm.type
             : int64_t{BATON_GEMM_F32};
}

static bool isOutOfPlace(const BatonProduct &product) {
  return product.flags & BATON_PRODUCT_ADDEND &&
         product.addend.data != product.gemm.out.data;
}

/// No preference tells cuBLASLt how a bias is aligned, and its kernels may load
/// 16 bytes of one at a time.
static bool hasMisalignedBias(const BatonProduct &product) {
  return product.flags & BATON_PRODUCT_BIAS &&
         toAddress(product.bias) % kFullAlignment != 0;
}

static std::array<Operand, 4> getOperands(const BatonProduct &product) {
  const BatonGemm &gemm = product.gemm;
  int64_t result = getResultType(product);
  return {{{gemm.rhs, gemm.batch, gemm.depth, gemm.columns, gemm.type,
            (product.flags & BATON_PRODUCT_RHS_TRANSPOSED) != 0},
           {gemm.lhs, gemm.batch, gemm.rows, gemm.depth, gemm.type,
            (product.flags & BATON_PRODUCT_LHS_TRANSPOSED) != 0},
           {isOutOfPlace(product) ? product.addend : gemm.out, gemm.batch,
            gemm.rows, gemm.columns, result},
           {gemm.out, gemm.batch, gemm.rows, gemm.columns, result}}};
}

static cublasLtEpilogue_t getEpilogue(int64_t flags) {
  bool hasBias = flags & BATON_PRODUCT_BIAS;
  if (flags & BATON_PRODUCT_RELU)
    return hasBias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (flags & BATON_PRODUCT_GELU)
    return hasBias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return hasBias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

template <typename Value>
static void setAttribute(cublasLtMatmulDesc_t operation,
                         cublasLtMatmulDescAttributes_t name, Value value) {
  checkBlas(cublasLtMatmulDescSetAttribute(
                operation, name, static_cast<void *>(&value), sizeof value),
            "describe a GEMM");
}

static bool worksOutOfPlace(const cublasLtMatmulAlgo_t &algorithm) {
  int32_t works = 0;
  size_t written = 0;
  cublasLtMatmulAlgoCapGetAttribute(
      &algorithm, CUBLASLT_ALGO_CAP_OUT_OF_PLACE_RESULT_SUPPORT, &works,
      sizeof works, &written);
  return works != 0;
}

Gemms::Gemms(Context &context, CUstream stream, bool tf32)
    : stream(stream), tf32(tf32), finisher(context) {
  cublasLtHandle_t handle = nullptr;
  checkBlas(cublasLtCreate(&handle), "start");
  library = context.own(handle, cublasLtDestroy);
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, kWorkspaceBytes), "allocate memory");
  workspace = context.own(std::bit_cast<std::byte *>(address),
                          [](std::byte *data) { cuMemFree(toAddress(data)); });
}

Gemms::Key Gemms::getKey(const BatonProduct &product) {
  const BatonGemm &gemm = product.gemm;
  Key key = {gemm.type,
             product.flags,
             isOutOfPlace(product) + 2 * hasMisalignedBias(product),
             gemm.batch,
             gemm.rows,
             gemm.columns,
             gemm.depth};
  size_t next = 7;
  for (const Operand &operand : getOperands(product)) {
    key[next++] = operand.batchStride;
    key[next++] = operand.rowStride;
    key[next++] = operand.getAlignment();
  }
  return key;
}

Gemms::Plan Gemms::describe(const BatonProduct &product) const {
  const BatonGemm &gemm = product.gemm;
  bool isWide = gemm.type == BATON_GEMM_F64;
  cublasComputeType_t compute =
      isWide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (gemm.type == BATON_GEMM_F32 && tf32)
    compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  Plan plan;
  plan.form = {gemm.type, product.flags & ~BATON_PRODUCT_ADDEND};
  plan.isOutOfPlace = isOutOfPlace(product);
  cublasLtMatmulDesc_t operation = nullptr;
  checkBlas(cublasLtMatmulDescCreate(&operation, compute,
                                     isWide ? CUDA_R_64F : CUDA_R_32F),
            "describe a GEMM");
  plan.operation.reset(operation, cublasLtMatmulDescDestroy);
  if (product.flags & BATON_PRODUCT_RHS_TRANSPOSED)
    setAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  if (product.flags & BATON_PRODUCT_LHS_TRANSPOSED)
    setAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSB, CUBLAS_OP_T);
  if (product.flags & kEpilogueFlags)
    setAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                 getEpilogue(product.flags));
  if (product.flags & BATON_PRODUCT_BIAS)
    setAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, product.bias);

  std::array<Operand, 4> operands = getOperands(product);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand &operand = operands[i];
    cublasLtMatrixLayout_t layout = nullptr;
    checkBlas(cublasLtMatrixLayoutCreate(&layout, operand.getType(),
                                         operand.columns, operand.rows,
                                         operand.rowStride),
              "describe a matrix");
    plan.layouts[i].reset(layout, cublasLtMatrixLayoutDestroy);
    auto set = [&](cublasLtMatrixLayoutAttribute_t name, auto value) {
      checkBlas(
          cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value),
          "describe a matrix");
    };
    if (gemm.batch > INT32_MAX)
      checkBlas(CUBLAS_STATUS_NOT_SUPPORTED, "multiply so many matrices");
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(gemm.batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, operand.batchStride);
    plan.alignments[i] = operand.getAlignment();
  }
  return plan;
}

/// cuBLASLt's candidates, the fastest first.
std::vector<cublasLtMatmulAlgo_t> Gemms::rank(const Plan &plan) const {
  cublasLtMatmulPreference_t preference = nullptr;
  checkBlas(cublasLtMatmulPreferenceCreate(&preference), "plan a GEMM");
  std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> owner(
      preference, cublasLtMatmulPreferenceDestroy);
  auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    checkBlas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value,
                                                   sizeof value),
              "plan a GEMM");
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, plan.alignments[0]);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, plan.alignments[1]);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, plan.alignments[2]);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, plan.alignments[3]);
  // The other schemes would round partial sums to 16 bits.
  if (plan.form[1] & BATON_PRODUCT_NARROW)
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  std::array<cublasLtMatmulHeuristicResult_t, kCandidates> results{};
  int count = 0;
  const auto &[a, b, c, d] = plan.layouts;
  cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      library.get(), plan.operation.get(), a.get(), b.get(), c.get(), d.get(),
      preference, kCandidates, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED)
    return {};
  checkBlas(status, "plan a GEMM");
  std::vector<cublasLtMatmulAlgo_t> candidates;
  for (const auto &result : std::span(results).first(count))
    if (!plan.isOutOfPlace || worksOutOfPlace(result.algo))
      candidates.push_back(result.algo);
  return candidates;
}

/// Of the algorithms whose code is loaded, the one that ranks highest.
std::optional<cublasLtMatmulAlgo_t>
Gemms::findWarmed(const Plan &plan,
                  std::span<const cublasLtMatmulAlgo_t> candidates) const {
  auto fits = [&](const Plan &other, const cublasLtMatmulAlgo_t &algorithm) {
    cublasLtMatmulHeuristicResult_t result{};
    const auto &[a, b, c, d] = plan.layouts;
    return other.form == plan.form &&
           std::ranges::equal(other.alignments, plan.alignments,
                              std::less_equal<>()) &&
           (!plan.isOutOfPlace || worksOutOfPlace(algorithm)) &&
           cublasLtMatmulAlgoCheck(library.get(), plan.operation.get(), a.get(),
                                   b.get(), c.get(), d.get(), &algorithm,
                                   &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= kWorkspaceBytes;
  };
  std::optional<cublasLtMatmulAlgo_t> found;
  size_t best = SIZE_MAX;
  for (const Plan *other : warmed) {
    if (!other->algorithm)
      continue;
    const cublasLtMatmulAlgo_t &algorithm = *other->algorithm;
    size_t place = 0;
    while (place < candidates.size() &&
           !std::ranges::equal(candidates[place].data, algorithm.data))
      ++place;
    if (place <= best && fits(*other, algorithm)) {
      best = place;
      found = algorithm;
    }
  }
  return found;
}

const Gemms::Plan &Gemms::getPlan(const BatonProduct &product, bool mayLoad) {
  Key key = getKey(product);
  if (auto known = plans.find(key); known != plans.end())
    return known->second;
  if (hasMisalignedBias(product))
    return plans[key];
  Plan plan = describe(product);
  std::vector<cublasLtMatmulAlgo_t> candidates = rank(plan);
  if (!mayLoad)
    plan.algorithm = findWarmed(plan, candidates);
  // Loading code in a run is the last resort, after the finisher.
  bool hasOtherRoute = product.flags & kEpilogueFlags || plan.isOutOfPlace;
  if (!plan.algorithm && !candidates.empty() && (mayLoad || !hasOtherRoute))
    plan.algorithm = candidates[0];
  const Plan &stored = plans[key] = std::move(plan);
  if (mayLoad)
    warmed.push_back(&stored);
  return stored;
}

bool Gemms::runFused(const BatonProduct &product, bool mayLoad) {
  const Plan &plan = getPlan(product, mayLoad);
  if (!plan.algorithm)
    return false;
  if (product.flags & BATON_PRODUCT_BIAS)
    setAttribute(plan.operation.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                 product.bias);
  const BatonGemm &gemm = product.gemm;
  const cublasLtMatmulAlgo_t *algorithm = &*plan.algorithm;
  auto multiply = [&](auto one) {
    decltype(one) beta = product.flags & BATON_PRODUCT_ADDEND ? 1 : 0;
    const auto &[a, b, c, d] = plan.layouts;
    // In place, cuBLASLt wants the same descriptor for both.
    checkBlas(cublasLtMatmul(
                  library.get(), plan.operation.get(), &one, gemm.rhs.data,
                  a.get(), gemm.lhs.data, b.get(), &beta,
                  plan.isOutOfPlace ? product.addend.data : gemm.out.data,
                  plan.isOutOfPlace ? c.get() : d.get(), gemm.out.data, d.get(),
                  algorithm, workspace.get(), kWorkspaceBytes, stream),
              "multiply");
  };
  if (gemm.type == BATON_GEMM_F64)
    multiply(1.0);
  else
    multiply(1.0F);
  return true;
}

void Gemms::warmUp(const BatonProduct &product) {
  if (product.gemm.depth > 0 && !plans.contains(getKey(product)))
    run(product, /*mayLoad=*/true);
}

void Gemms::run(const BatonProduct &product, bool mayLoad) {
  if (product.gemm.type == BATON_GEMM_F64 && product.flags & BATON_PRODUCT_GELU)
    checkBlas(CUBLAS_STATUS_NOT_SUPPORTED, "apply GELU in f64");
  BatonProduct rest = product;
  if (product.gemm.depth > 0) {
    // cuBLASLt cannot repeat one row of an addend, or overlap its rows.
    bool canFuse = !isOutOfPlace(product) || product.gemm.rows == 1 ||
                   product.addend.rowStride >= product.gemm.columns;
    if (canFuse && runFused(product, mayLoad))
      return;
    // An addend in `out` has to join the sum before that is overwritten.
    BatonProduct plain = product;
    plain.flags &= ~kEpilogueFlags;
    (isOutOfPlace(product) ? plain : rest).flags &= ~BATON_PRODUCT_ADDEND;
    if (!runFused(plain, mayLoad))
      checkBlas(CUBLAS_STATUS_NOT_SUPPORTED, "plan a GEMM");
  }
  finisher.run(rest, getResultType(product), stream);
}
