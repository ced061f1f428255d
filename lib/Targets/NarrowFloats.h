// Converts to and from bf16 and the 8-bit floats with integer arithmetic.

#ifndef BATON_LIB_TARGETS_NARROWFLOATS_H
#define BATON_LIB_TARGETS_NARROWFLOATS_H

#include "mlir/IR/PatternMatch.h"

namespace mlir::baton {

/// Afterwards, values of those types are only moved and bitcast.
void populateNarrowFloatPatterns(RewritePatternSet &patterns);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_NARROWFLOATS_H
