// Rounds a few rows of lhs to 16-bit integers, so that levels of 4 bits can be
// multiplied as integers. That takes half the instructions, and lets one row
// keep up with memory.

#ifndef BATON_LIB_TARGETS_HOST_ROUNDEDROWS_H
#define BATON_LIB_TARGETS_HOST_ROUNDEDROWS_H

#include "Tiles.h"

namespace mlir::baton {

class RoundedRows {
public:
  /// Whether the encoding allows it, and the CPU gains by it.
  static bool suit(const GemmPlan &plan, const HostTarget &target);

  RoundedRows(KernelBuilder &b, const GemmPlan &plan);

  /// Takes the rows of a block, which has at most kFewRows.
  void fill(LhsReader &lhs, const GemmSlice &slice);
  /// The sums of a tile of that block.
  SmallVector<Value> sum(PanelReader &rhs, const Tile &tile, int64_t height);

private:
  Value findGroup(Value row, Value step);

  KernelBuilder &b;
  const GemmPlan &plan;
  /// A pair is two steps that are four apart, as the halves of a word are. Each
  /// group has what one of its integers is worth, and the sum of its elements.
  Value pairs, units, totals;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_ROUNDEDROWS_H
