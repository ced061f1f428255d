// Builds the ops that give each rank some rows of a tensor, and that join them.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_ROWBUILDER_H
#define BATON_LIB_DISTRIBUTE_SHARD_ROWBUILDER_H

#include "baton/Analysis/Axis.h"
#include "baton/Dialect/TensorBuilder.h"

namespace mlir::baton::shard {

/// Every rank gets as many rows, in the order of the ranks. What it has beyond
/// the last row is *padding*, which repeats that row.
class RowBuilder {
public:
  /// What has been built takes so long, for one rank.
  struct Cost {
    double flops = 0, bytes = 0;
  };

  RowBuilder(SymbolicSizes &sizes, int64_t width)
      : sizes(sizes), width(width) {}

  Polynomial countRows(Value whole, const Axis &axis);
  /// Whether the ranks' parts are the whole tensor's, one after another.
  bool isEven(Value whole, const Axis &axis);

  /// These three build after the value that they are given last.
  Value cut(const Axis &axis, Value whole);
  Value reduceScatter(const Axis &axis, Value partial);
  Value gather(Value whole, const Axis &axis, Value own);

  /// A copy of `op`, ahead of it, with other operands where it has an axis.
  /// Each such dimension gets `scale` times a rank's share of `count` rows.
  Operation *copy(Operation *op, const OpAxes &axes, const Polynomial &count,
                  const Polynomial &scale,
                  function_ref<Value(Value, const Axis &)> getOperand);

  /// For the body of a linalg op.
  Value isPadding(TensorBuilder &b, Value index, Value whole, const Axis &axis);
  /// `post` sends that share of the `whole`'s bytes.
  Value await(TensorBuilder &b, Value post, Value whole, double share);
  void countCopy(Value whole, double share);

  int64_t getWidth() const { return width; }
  double getShare() const { return 1 / static_cast<double>(width); }

  SymbolicSizes &sizes;
  Cost cost;

private:
  Value materialize(TensorBuilder &b, const Polynomial &size) {
    return sizes.materialize(b, b.getLoc(), size);
  }
  /// `scale` times a rank's share of `count` rows.
  Value getLength(TensorBuilder &b, const Polynomial &count,
                  const Polynomial &scale = 1);
  RankedTensorType getType(Value whole, const Axis &axis,
                           const Polynomial &count, const Polynomial &scale);
  /// With the parts of so many ranks along the axis, or whole for 0.
  SmallVector<OpFoldResult> getShape(TensorBuilder &b, Value whole,
                                     const Axis &axis, int64_t parts);
  Value findRow(TensorBuilder &b, Value index, Value rank, Value whole,
                const Axis &axis);
  Value findWholeIndex(TensorBuilder &b, Value index, Value rank, Value whole,
                       const Axis &axis);

  int64_t width;
};

/// A builder that stands after all of the `values`, which are of one block.
TensorBuilder buildAfter(ValueRange values);
/// A tensor of `source`'s elements, whose indices along `dim` are `find`'s.
Value rearrange(TensorBuilder &b, Value source, ArrayRef<OpFoldResult> shape,
                unsigned dim, function_ref<Value(Value)> find);

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_ROWBUILDER_H
