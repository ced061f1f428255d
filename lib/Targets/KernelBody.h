// What the kernels of a linalg op have in common on every device.

#ifndef BATON_LIB_TARGETS_KERNELBODY_H
#define BATON_LIB_TARGETS_KERNELBODY_H

#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::baton {

/// The loops, longer than 1, whose iterations each have their own part of every
/// output, in the order of the first output's dimensions.
SmallVector<unsigned> findIndependentLoops(linalg::LinalgOp op);

/// Whether some output's indices change with one of `loops`.
bool outputsVaryWith(linalg::LinalgOp op, ArrayRef<unsigned> loops);

/// The op that folds a term into each output, if the terms of all may be
/// folded in any order.
SmallVector<Operation *> findCombiners(linalg::LinalgOp op);

/// The loops, longer than 1, of the row of an op with baton.internal.across.
SmallVector<unsigned> findRowLoops(linalg::LinalgOp op);

/// The input with the most elements, or null if there is none.
OpOperand *findLargestInput(linalg::LinalgOp op);

/// How `operand`'s last dimension longer than 1 is indexed, or null.
AffineExpr getContiguousIndex(linalg::LinalgOp op, OpOperand &operand);

/// Builds the iteration of an op on buffers that `counters` select.
struct KernelBody {
  KernelBody(ImplicitLocOpBuilder &builder, linalg::LinalgOp op)
      : b(builder), op(op), counters(op.getNumLoops()) {}

  SmallVector<Value> getIndices(OpOperand &operand);
  SmallVector<Value> loadOutputs();
  void storeOutputs(ValueRange values);
  /// Adds floats to what the outputs hold.
  void addToOutputs(ValueRange values);
  /// The outputs' next values.
  SmallVector<Value> compute(ValueRange outputs);
  SmallVector<Type> getOutputTypes();
  /// The op that folds a term into each output; see findCombiners.
  SmallVector<Operation *> getCombiners();
  /// What those start from.
  SmallVector<Value> getNeutralOutputs();

  /// Finds each baton.internal.across of the row in turn. Meanwhile its total
  /// is the body's one output, which `reduce` is to give.
  void findRowTotals(function_ref<Value()> reduce);
  bool isFindingTotal() const { return pending != nullptr; }

  ImplicitLocOpBuilder &b;
  linalg::LinalgOp op;
  SmallVector<Value> counters;
  /// The elements that are already at hand.
  DenseMap<OpOperand *, Value> loaded;

private:
  Value load(OpOperand &operand);

  AcrossOp pending;
  Operation *pendingCombiner = nullptr;
  DenseMap<Value, Value> rowTotals;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_KERNELBODY_H
