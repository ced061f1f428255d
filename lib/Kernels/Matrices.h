// Views a tensor as a batch of matrices, and back.

#ifndef BATON_LIB_KERNELS_MATRICES_H
#define BATON_LIB_KERNELS_MATRICES_H

#include "baton/Dialect/TensorBuilder.h"

namespace mlir::baton {

/// For each dimension of a tensor, whether it is part of the batch (0), the
/// rows (1) or the columns (2). They do not decrease.
using Labels = SmallVector<int>;
/// The label of a dimension of size 1, which may stand anywhere.
constexpr int kUnitLabel = -1;

Value toMatrices(TensorBuilder &b, Value tensor, const Labels &labels);
Value fromMatrices(TensorBuilder &b, Value matrices, const Labels &labels,
                   ArrayRef<OpFoldResult> sizes);

/// A copy of `tensor` with elements of another `type`, unless it has those.
Value convertElements(TensorBuilder &b, Value tensor, Type type);

/// Adds zeros to the end of one static dimension, up to a multiple of `unit`.
Value padToMultiple(TensorBuilder &b, Value tensor, int64_t dim, int64_t unit);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_MATRICES_H
