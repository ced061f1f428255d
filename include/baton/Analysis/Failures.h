// Tells the ops that can end a run from those that cannot.

#ifndef BATON_ANALYSIS_FAILURES_H
#define BATON_ANALYSIS_FAILURES_H

#include "mlir/IR/Operation.h"

namespace mlir::baton {

/// Whether loop counters and constants alone show that `index` is within a
/// dimension of `size`, which may be `?`.
bool isSurelyInside(Value index, int64_t size);

/// Whether `op`, on tensors, may fail a check or never end.
bool mayFail(Operation *op);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_FAILURES_H
