// Where the batch lies in a tensor, and how it passes through a single op.

#ifndef BATON_ANALYSIS_BATCHAXIS_H
#define BATON_ANALYSIS_BATCHAXIS_H

#include "baton/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {

/// Dimension `dim` is, in row-major order, `outer` x the batch x `inner`.
struct BatchAxis {
  unsigned dim = 0;
  Polynomial outer = 1;
  Polynomial inner = 1;

  BatchAxis at(unsigned other) const { return {other, outer, inner}; }
  bool operator==(const BatchAxis &) const = default;
};

/// The axes that an op needs in order to run on one micro-batch. An operand or
/// result without one is the same for every micro-batch.
struct OpAxes {
  SmallVector<std::optional<BatchAxis>, 0> operands;
  SmallVector<std::optional<BatchAxis>, 0> results;
  /// For a linalg op: its loop over the batch.
  std::optional<BatchAxis> loop;
  /// Why the op cannot run on one micro-batch; empty if it can.
  StringRef refusal;
};

/// The dimension, longer than 1, along which `values` are 0, 1, 2, ...,
/// whatever their other indices.
std::optional<unsigned> findCountingDim(DenseIntElementsAttr values);

OpAxes followFromOperand(OpOperand &operand, const BatchAxis &axis,
                         SymbolicSizes &sizes);
OpAxes followFromResult(OpResult result, const BatchAxis &axis,
                        SymbolicSizes &sizes);

/// For `read` in the body of a linalg op, of a tensor with the given axis. It
/// is allowed only if each row reads its own.
OpAxes followFromRead(tensor::ExtractOp read, const BatchAxis &axis,
                      SymbolicSizes &sizes);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_BATCHAXIS_H
