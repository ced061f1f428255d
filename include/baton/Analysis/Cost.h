// Rough costs of ops and transfers, enough to balance stages.

#ifndef BATON_ANALYSIS_COST_H
#define BATON_ANALYSIS_COST_H

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::baton {

class SymbolicSizes;

/// What a token is taken to see of its pages, which only a run knows.
constexpr int64_t kAssumedKeys = 512;

/// What each `?` is taken to be.
constexpr int64_t kAssumedSize = 32;

// The unit is the time of one floating-point operation in a large GEMM.

/// The cost of running `op`, with its regions and callees.
double estimateCost(Operation *op);

/// The cost of one iteration of `op`'s loops.
double estimateIterationCost(linalg::LinalgOp op);

/// The ops in `op`'s body, counting a transcendental function as several.
double estimateBodyCost(Block &body);

/// How often `op` runs its regions.
double estimateTrips(Operation *op);

/// The bytes of a value of `type`.
double estimateBytes(Type type);

/// The product of `sizes`, with a nominal size for each `?`.
double estimateElements(ArrayRef<int64_t> sizes);
/// Here a `?` that is the product of two counts as that.
double estimateElements(Value tensor, SymbolicSizes &sizes);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_COST_H
