// Finds the work after the all-reduces that each rank could do for some rows.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_ROWREGION_H
#define BATON_LIB_DISTRIBUTE_SHARD_ROWREGION_H

#include "RowBuilder.h"
#include "baton/Analysis/Uniformity.h"

namespace mlir::baton::shard {

/// Whether a copy of `op` with those axes makes the rows that it is given,
/// wherever they lie in the whole.
bool worksOnAnyRows(Operation *op, const OpAxes &axes, SymbolicSizes &sizes);

/// All ranks do that work alike, as they do a norm or a residual's sum.
class RowRegion {
public:
  RowRegion(Block &block, RowBuilder &rows, const Uniformity &uniformity);

  /// Along which axis each tensor in the region is split.
  DenseMap<Value, Axis> axes;

private:
  bool follow(Operation *op, DenseMap<Value, Axis> &known);
  size_t countFollowers(Value sum, const Axis &axis);
  SmallVector<Axis, 0> listAxes(Value sum);
  void chooseAxis(Value sum);

  RowBuilder &rows;
  const Uniformity &uniformity;
  /// The factors into which the block's reshapes split a size.
  std::map<Polynomial, SmallVector<Axis, 0>> factors;
};

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_ROWREGION_H
