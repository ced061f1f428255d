// Matrix products through cuBLASLt.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H
#define BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H

#include "drivers/cuda/Driver.h"

#include <cublasLt.h>
#include <map>

namespace baton::cuda {

/// All on one stream, since they share a workspace.
class Gemms {
public:
  Gemms(Context &context, CUstream stream, bool tf32);

  /// Chooses an algorithm and, if that is new, runs it once to load its code.
  void warmUp(const BatonGemm &gemm);
  /// A GEMM that was not warmed up gets an algorithm that was, if one fits.
  void run(const BatonGemm &gemm);

private:
  /// The type, the sizes, and each operand's strides and alignment.
  using Key = std::array<int64_t, 14>;

  struct Plan {
    int64_t type = 0;
    std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
    /// In cuBLASLt's order: rhs, lhs and out.
    std::array<std::shared_ptr<cublasLtMatrixLayoutOpaque_t>, 3> layouts;
    std::array<uint32_t, 3> alignments{};
    cublasLtMatmulAlgo_t algorithm{};
  };

  static Key getKey(const BatonGemm &gemm);
  Plan describe(const BatonGemm &gemm) const;
  std::vector<cublasLtMatmulHeuristicResult_t> rank(const Plan &plan) const;
  void choose(Plan &plan, bool mayLoad) const;
  const Plan &getPlan(const BatonGemm &gemm, bool mayLoad);

  CUstream stream;
  bool tf32;
  std::shared_ptr<cublasLtContext> library;
  std::shared_ptr<std::byte> workspace;
  std::map<Key, Plan> plans;
  std::vector<const Plan *> warmed;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H
