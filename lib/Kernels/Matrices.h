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

ArrayRef<int64_t> getShape(Value tensor);
/// Those of a tensor of three dimensions.
Labels labelMatrices(Value matrices);
/// The labels of what `access` reads in loops that have labels, if it has each
/// of the three wholly or not at all, and in order.
std::optional<Labels> labelInput(const TensorBuilder::Access &access,
                                 const Labels &loops);

/// The op that alone reads some matrices, past the reshapes that keep their
/// batch, rows and columns apart.
struct MatrixReader {
  explicit MatrixReader(Value matrices);

  /// It may be null.
  Operation *op;
  /// What it reads.
  Value tensor;
  Labels labels;
};

/// Likewise the op that makes some matrices for their one reader.
struct MatrixWriter {
  explicit MatrixWriter(OpOperand &matrices);

  Operation *op = nullptr;
  Value tensor;
  Labels labels;
};

/// Repeats on `replacement` the reshapes that make `tensor` from `source`.
Value copyReshapes(OpBuilder &builder, Value tensor, Value source,
                   Value replacement);

/// A copy of `tensor` with elements of another `type`, unless it has those.
Value convertElements(TensorBuilder &b, Value tensor, Type type);

/// Sums of narrow floats are kept in f32.
Type getSumType(Type result);
/// Gives what an op that adds `sums` to `init` would. Doing that afterwards
/// lets a bias fuse with what follows.
Value addInitialValue(TensorBuilder &b, Value sums, Value init,
                      ArrayRef<OpFoldResult> sizes);

/// Adds zeros to the end of one static dimension, up to a multiple of `unit`.
Value padToMultiple(TensorBuilder &b, Value tensor, int64_t dim, int64_t unit);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_MATRICES_H
