// Matrix products through cuBLASLt.
//
// cuBLASLt is column-major, so it sees each matrix transposed and is asked for
// out' = rhs' * lhs'.

#include "drivers/cuda/Gemms.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

using namespace baton;
using namespace baton::cuda;

/// What NVIDIA recommends for Hopper, and more than older GPUs use.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;
/// No kernel gains from more, and telling more apart would multiply the plans.
constexpr uint64_t kFullAlignment = 16;
constexpr int kCandidates = 8;

static void checkBlas(cublasStatus_t status, std::string_view action) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(Status::RunFailure, "cuBLASLt cannot ", action, ": ",
                cublasLtGetStatusString(status));
}

namespace {
struct Operand {
  BatonMatrices matrices;
  int64_t rows;
  int64_t columns;
  cudaDataType type;

  size_t getElementBytes() const {
    if (type == CUDA_R_64F)
      return 8;
    return type == CUDA_R_32F ? 4 : 2;
  }
  /// The stride of a dimension of size 1 can be anything.
  int64_t getRowStride() const {
    return rows > 1 ? matrices.rowStride : columns;
  }
  /// Of every row of every matrix.
  uint32_t getAlignment() const {
    uint64_t bits = kFullAlignment | toAddress(matrices.data) |
                    (matrices.batchStride | getRowStride()) * getElementBytes();
    return 1U << std::countr_zero(bits);
  }
};
} // namespace

static std::array<Operand, 3> getOperands(const BatonGemm &gemm) {
  constexpr std::array kTypes = {CUDA_R_32F, CUDA_R_64F, CUDA_R_16F,
                                 CUDA_R_16BF};
  cudaDataType factor = kTypes.at(gemm.type);
  return {{{gemm.rhs, gemm.depth, gemm.columns, factor},
           {gemm.lhs, gemm.rows, gemm.depth, factor},
           {gemm.out, gemm.rows, gemm.columns,
            factor == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F}}};
}

Gemms::Gemms(Context &context, CUstream stream, bool tf32)
    : stream(stream), tf32(tf32) {
  cublasLtHandle_t handle = nullptr;
  checkBlas(cublasLtCreate(&handle), "start");
  library = context.own(handle, cublasLtDestroy);
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, kWorkspaceBytes), "allocate memory");
  workspace = context.own(std::bit_cast<std::byte *>(address),
                          [](std::byte *data) { cuMemFree(toAddress(data)); });
}

Gemms::Key Gemms::getKey(const BatonGemm &gemm) {
  Key key = {gemm.type, gemm.batch, gemm.rows, gemm.columns, gemm.depth};
  size_t next = 5;
  for (const Operand &operand : getOperands(gemm)) {
    key[next++] = operand.matrices.batchStride;
    key[next++] = operand.getRowStride();
    key[next++] = operand.getAlignment();
  }
  return key;
}

Gemms::Plan Gemms::describe(const BatonGemm &gemm) const {
  std::array<Operand, 3> operands = getOperands(gemm);
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  if (gemm.type == BATON_GEMM_F64)
    compute = CUBLAS_COMPUTE_64F;
  else if (gemm.type == BATON_GEMM_F32 && tf32)
    compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  Plan plan;
  plan.type = gemm.type;
  cublasLtMatmulDesc_t operation = nullptr;
  checkBlas(cublasLtMatmulDescCreate(&operation, compute, operands[2].type),
            "describe a GEMM");
  plan.operation.reset(operation, cublasLtMatmulDescDestroy);

  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand &operand = operands[i];
    cublasLtMatrixLayout_t layout = nullptr;
    checkBlas(cublasLtMatrixLayoutCreate(&layout, operand.type, operand.columns,
                                         operand.rows, operand.getRowStride()),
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
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        operand.matrices.batchStride);
    plan.alignments[i] = operand.getAlignment();
  }
  return plan;
}

/// cuBLASLt's candidates, the fastest first.
std::vector<cublasLtMatmulHeuristicResult_t>
Gemms::rank(const Plan &plan) const {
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
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, plan.alignments[2]);
  std::vector<cublasLtMatmulHeuristicResult_t> candidates(kCandidates);
  int count = 0;
  const auto &[a, b, c] = plan.layouts;
  checkBlas(cublasLtMatmulAlgoGetHeuristic(
                library.get(), plan.operation.get(), a.get(), b.get(), c.get(),
                c.get(), preference, kCandidates, candidates.data(), &count),
            "plan a GEMM");
  if (count == 0)
    checkBlas(CUBLAS_STATUS_NOT_SUPPORTED, "plan a GEMM");
  candidates.resize(count);
  return candidates;
}

void Gemms::choose(Plan &plan, bool mayLoad) const {
  std::vector<cublasLtMatmulHeuristicResult_t> candidates = rank(plan);
  plan.algorithm = candidates[0].algo;
  if (mayLoad)
    return;
  auto fits = [&](const Plan *other) {
    cublasLtMatmulHeuristicResult_t result{};
    const auto &[a, b, c] = plan.layouts;
    return other->type == plan.type &&
           std::ranges::equal(other->alignments, plan.alignments,
                              std::less_equal<>()) &&
           cublasLtMatmulAlgoCheck(library.get(), plan.operation.get(), a.get(),
                                   b.get(), c.get(), c.get(), &other->algorithm,
                                   &result) == CUBLAS_STATUS_SUCCESS &&
           result.workspaceSize <= kWorkspaceBytes;
  };
  size_t best = SIZE_MAX;
  for (const Plan *other : warmed) {
    size_t place = 0;
    while (
        place < candidates.size() &&
        !std::ranges::equal(candidates[place].algo.data, other->algorithm.data))
      ++place;
    if (place <= best && fits(other)) {
      best = place;
      plan.algorithm = other->algorithm;
    }
  }
}

const Gemms::Plan &Gemms::getPlan(const BatonGemm &gemm, bool mayLoad) {
  Key key = getKey(gemm);
  if (auto known = plans.find(key); known != plans.end())
    return known->second;
  Plan plan = describe(gemm);
  choose(plan, mayLoad);
  return plans[key] = std::move(plan);
}

void Gemms::warmUp(const BatonGemm &gemm) {
  if (gemm.depth > 0 && plans.contains(getKey(gemm)))
    return;
  if (gemm.depth > 0)
    warmed.push_back(&getPlan(gemm, /*mayLoad=*/true));
  run(gemm);
}

void Gemms::run(const BatonGemm &gemm) {
  if (gemm.depth == 0)
    return check(cuMemsetD8Async(toAddress(gemm.out.data), 0,
                                 gemm.batch * gemm.rows * gemm.columns *
                                     getOperands(gemm)[2].getElementBytes(),
                                 stream),
                 "clear memory");
  const Plan &plan = getPlan(gemm, /*mayLoad=*/false);
  auto multiply = [&](auto one, auto zero) {
    const auto &[a, b, c] = plan.layouts;
    checkBlas(cublasLtMatmul(library.get(), plan.operation.get(), &one,
                             gemm.rhs.data, a.get(), gemm.lhs.data, b.get(),
                             &zero, gemm.out.data, c.get(), gemm.out.data,
                             c.get(), &plan.algorithm, workspace.get(),
                             kWorkspaceBytes, stream),
              "multiply");
  };
  if (gemm.type == BATON_GEMM_F64)
    multiply(1.0, 0.0);
  else
    multiply(1.0F, 0.0F);
}
