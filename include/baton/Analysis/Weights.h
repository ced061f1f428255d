// Tells the values that are the same in every run from the others.

#ifndef BATON_ANALYSIS_WEIGHTS_H
#define BATON_ANALYSIS_WEIGHTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

/// Whether `value` is computed from weights and constants alone. If so, `ops`
/// is given the ops that compute it. A very long computation is not recognised.
bool dependsOnlyOnWeights(Value value, SetVector<Operation *> *ops = nullptr);

/// Whether `value` is a `baton.param` or an inline weight, as it is stored.
bool isStoredWeight(Value value);

/// Whether `op` only moves its one input's elements about.
bool isRearrangement(linalg::LinalgOp op);

/// Whether `op` reads some element of `operand` more than once.
bool readsRepeatedly(linalg::LinalgOp op, OpOperand &operand);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_WEIGHTS_H
