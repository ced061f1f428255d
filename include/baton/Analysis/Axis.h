// Where an axis lies in a tensor, and how it passes through a single op.

#ifndef BATON_ANALYSIS_AXIS_H
#define BATON_ANALYSIS_AXIS_H

#include "baton/Analysis/SymbolicSizes.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {

/// Dimension `dim` is, in row-major order, `outer` x the axis x `inner`.
/// The *rows* of a tensor are its parts along the axis.
struct Axis {
  unsigned dim = 0;
  Polynomial outer = 1;
  Polynomial inner = 1;

  Axis at(unsigned other) const { return {other, outer, inner}; }
  bool operator==(const Axis &) const = default;
};

/// The axes that an op needs in order to run on some of the rows. An operand or
/// result without one is the same for all rows.
struct OpAxes {
  SmallVector<std::optional<Axis>, 0> operands;
  SmallVector<std::optional<Axis>, 0> results;
  /// The factor of the op's rule, which for a linalg op is a loop.
  std::optional<Axis> factor;
  /// Why the op cannot, with `{0}` for the name of the axis; empty if it can.
  StringRef refusal;
};

OpAxes followFromOperand(OpOperand &operand, const Axis &axis,
                         SymbolicSizes &sizes);
OpAxes followFromResult(OpResult result, const Axis &axis,
                        SymbolicSizes &sizes);

/// For `read` in the body of a linalg op, of a tensor with the given axis. It
/// is allowed only if each row reads its own.
OpAxes followFromRead(tensor::ExtractOp read, const Axis &axis,
                      SymbolicSizes &sizes);

} // namespace mlir::baton

#endif // BATON_ANALYSIS_AXIS_H
