// Chooses where to cut a sequence of ops so that the stages are balanced.

#ifndef BATON_LIB_DISTRIBUTE_CHOOSECUTS_H
#define BATON_LIB_DISTRIBUTE_CHOOSECUTS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::baton {

struct CutCandidate {
  /// The number of ops before the cut.
  size_t position = 0;
  /// What crosses it.
  double bytes = 0;
  bool required = false;
};

/// In the unit of the ops' costs.
struct PipelineCosts {
  /// A link's time for a byte, which runs beside the stages' compute.
  double linkPerByte;
  double microbatches;
};

/// Picks `count` of the `candidates`, which are in order of position: all that
/// are required, then so that as few stages as possible have nothing to do,
/// and then so that the last micro-batch leaves the pipeline soonest.
SmallVector<size_t> chooseCuts(ArrayRef<double> opCosts,
                               ArrayRef<CutCandidate> candidates, size_t count,
                               PipelineCosts costs);

} // namespace mlir::baton

#endif // BATON_LIB_DISTRIBUTE_CHOOSECUTS_H
