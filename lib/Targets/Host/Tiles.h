// Generates the innermost loops of a GEMM, which sum one tile over one slice.

#ifndef BATON_LIB_TARGETS_HOST_TILES_H
#define BATON_LIB_TARGETS_HOST_TILES_H

#include "PanelReader.h"

namespace mlir::baton {

struct Tile {
  const GemmSlice &slice;
  /// The first of its rows in the block.
  Value row;
  /// Its sums go to `sums`, from `place` on, and are added to those of the
  /// slices before.
  Value sums, place;
};

/// Gives the sums as vectors, row by row, and leaves storing them to the
/// caller.
SmallVector<Value> sumInRegisters(KernelBuilder &b, const GemmPlan &plan,
                                  LhsReader &lhs, PanelReader &rhs,
                                  const Tile &tile, int64_t height,
                                  bool isStaged);

/// In AMX's registers, which a kernel sets up first and gives back last.
void setUpAmx(KernelBuilder &b);
void buildAmxTile(KernelBuilder &b, const GemmPlan &plan, LhsReader &lhs,
                  PanelReader &rhs, const Tile &tile, Value height);
void releaseAmx(KernelBuilder &b);

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_TILES_H
