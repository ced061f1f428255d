// Recognises the indices that are a loop's own counter.

#ifndef BATON_ANALYSIS_COUNTERS_H
#define BATON_ANALYSIS_COUNTERS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Value.h"

namespace mlir::baton {

/// The dimension, longer than 1, along which `values` are 0, 1, 2, ...,
/// whatever their other indices.
std::optional<unsigned> findCountingDim(DenseIntElementsAttr values);

/// The loop whose counter `index` equals, seeing through what exporters write
/// around an index: casts, an arange, and wrapping of negative values.
std::optional<unsigned> getLoopOfIndex(Value index);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_COUNTERS_H
