// Matrix products through cuBLASLt.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H
#define BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H

#include "drivers/cuda/Finisher.h"

#include <cublasLt.h>
#include <map>
#include <optional>

namespace baton::cuda {

/// All on one stream, since they share a workspace.
class Gemms {
public:
  Gemms(Context &context, CUstream stream, bool tf32);

  /// Chooses an algorithm and, if that is new, runs it once to load its code.
  void warmUp(const BatonProduct &product);
  /// Unless it `mayLoad` code, a product that was not warmed up gets an
  /// algorithm that was, if one fits.
  void run(const BatonProduct &product, bool mayLoad);

private:
  /// The type, the flags, the sizes, and each operand's strides and alignment.
  using Key = std::array<int64_t, 19>;

  struct Plan {
    /// Products with the same type and flags can share code.
    std::array<int64_t, 2> form{};
    bool isOutOfPlace = false;
    std::shared_ptr<cublasLtMatmulDescOpaque_t> operation;
    /// In cuBLASLt's order: rhs, lhs, addend and out.
    std::array<std::shared_ptr<cublasLtMatrixLayoutOpaque_t>, 4> layouts;
    std::array<uint32_t, 4> alignments{};
    /// Absent if the end of the product is left to the finisher.
    std::optional<cublasLtMatmulAlgo_t> algorithm;
  };

  static Key getKey(const BatonProduct &product);
  Plan describe(const BatonProduct &product) const;
  std::vector<cublasLtMatmulAlgo_t> rank(const Plan &plan) const;
  std::optional<cublasLtMatmulAlgo_t>
  findWarmed(const Plan &plan,
             std::span<const cublasLtMatmulAlgo_t> candidates) const;
  const Plan &getPlan(const BatonProduct &product, bool mayLoad);
  /// Returns false if cuBLASLt cannot do all of it.
  bool runFused(const BatonProduct &product, bool mayLoad);

  CUstream stream;
  bool tf32;
  std::shared_ptr<cublasLtContext> library;
  std::shared_ptr<std::byte> workspace;
  Finisher finisher;
  std::map<Key, Plan> plans;
  std::vector<const Plan *> warmed;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_GEMMS_H
