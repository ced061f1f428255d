// A pass that hands math.erf to the toy's own kernel.

#ifndef TOY_USEKERNELS_H
#define TOY_USEKERNELS_H

#include "mlir/Pass/Pass.h"

namespace toy {

/// Matrices with fewer than `leastColumns` are left to Baton.
std::unique_ptr<mlir::Pass> createUseKernelsPass(int64_t leastColumns);

} // namespace toy

#endif // TOY_USEKERNELS_H
