// Chooses where to cut a sequence of ops so that the stages are balanced.

#ifndef BATON_LIB_TRANSFORMS_CHOOSECUTS_H
#define BATON_LIB_TRANSFORMS_CHOOSECUTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::baton {

struct CutCandidate {
  /// The number of ops before the cut.
  size_t position = 0;
  /// What crossing it costs the stage on each side.
  double transferCost = 0;
  bool required = false;
};

/// Picks `count` of the `candidates`, which are in order of position: all that
/// are required, then so that as few stages as possible have nothing to do,
/// and then so that the costliest stage is as cheap as possible.
SmallVector<size_t> chooseCuts(ArrayRef<double> opCosts,
                               ArrayRef<CutCandidate> candidates, size_t count);

} // namespace mlir::baton

#endif // BATON_LIB_TRANSFORMS_CHOOSECUTS_H
