// Turns concatenations into ops that elementwise fusion can join.

#ifndef BATON_LIB_KERNELS_CONCATENATIONS_H
#define BATON_LIB_KERNELS_CONCATENATIONS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::baton {

/// With these, a rotary embedding is one kernel.
void populateConcatenationPatterns(RewritePatternSet &patterns);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_CONCATENATIONS_H
