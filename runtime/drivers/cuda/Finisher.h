// A kernel for the end of a product that cuBLASLt cannot fuse.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_FINISHER_H
#define BATON_RUNTIME_DRIVERS_CUDA_FINISHER_H

#include "drivers/cuda/Driver.h"

namespace baton::cuda {

class Finisher {
public:
  explicit Finisher(Context &context);

  /// Adds the bias and the addend to `out`, whose elements have `type`, and
  /// applies the activation. A product with no depth starts from zero instead.
  void run(const BatonProduct &product, int64_t type, CUstream stream) const;

private:
  std::shared_ptr<CUmod_st> module;
  /// For each type of GEMM.
  std::array<CUfunction, 4> functions{};
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_FINISHER_H
