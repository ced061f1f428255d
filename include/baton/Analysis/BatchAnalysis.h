// Follows the batch from one input through every stage of a program.

#ifndef BATON_ANALYSIS_BATCHANALYSIS_H
#define BATON_ANALYSIS_BATCHANALYSIS_H

#include "baton/Analysis/BatchAxis.h"
#include "baton/Analysis/ScheduleGraph.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::baton {

/// Values computed from the batch's rows are *carriers*, found by going
/// forwards. What they are combined with (a fill, a mask, another input) is
/// *wanted* along an axis, which is followed backwards; an input reached that
/// way is a carrier too. Being wanted belongs to a use, not to a value, so one
/// constant may serve the batch here and something else there. Sizes that are
/// equal by chance never matter.
class BatchAnalysis {
public:
  /// Emits an error at the first op that mixes rows.
  static FailureOr<BatchAnalysis> run(const ScheduleGraph &graph,
                                      SymbolicSizes &sizes, InputDim batch);

  llvm::MapVector<Value, BatchAxis> carriers;
  /// The uses that must see one micro-batch, whether of carriers or not.
  llvm::MapVector<OpOperand *, BatchAxis> wanted;
  /// The ops without control flow that run on one micro-batch.
  llvm::MapVector<Operation *, OpAxes> ops;
  /// Reads of a carrier in a linalg body, each of its own row.
  llvm::MapVector<Operation *, BatchAxis> rowReads;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_BATCHANALYSIS_H
