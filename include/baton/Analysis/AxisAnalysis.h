// Follows one axis through every stage of a program.

#ifndef BATON_ANALYSIS_AXISANALYSIS_H
#define BATON_ANALYSIS_AXISANALYSIS_H

#include "baton/Analysis/Axis.h"
#include "baton/Analysis/ScheduleGraph.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::baton {

/// Values computed from the axis' rows are *carriers*, found by going forwards.
/// What they are combined with (a fill, a mask, another input) is *wanted*
/// along an axis, which is followed backwards; an input reached that way is a
/// carrier too. Being wanted belongs to a use, not to a value, so one constant
/// may serve the axis here and something else there. Sizes that are equal by
/// chance never matter. The context must have the rules of `registerAxisRules`.
class AxisAnalysis {
public:
  /// Hears of the first op that mixes rows, and why.
  using Refusal = function_ref<void(Operation *, StringRef)>;

  /// The axis is dimension `dim` of each of the `seeds`, which may be any
  /// tensors. Refusals call it `name`.
  static FailureOr<AxisAnalysis> run(const ScheduleGraph &graph,
                                     SymbolicSizes &sizes, ValueRange seeds,
                                     unsigned dim, StringRef name,
                                     Refusal refuse);

  llvm::MapVector<Value, Axis> carriers;
  /// The uses that must see the same rows, whether of carriers or not.
  llvm::MapVector<OpOperand *, Axis> wanted;
  /// The ops without control flow that can run on some of the rows.
  llvm::MapVector<Operation *, OpAxes> ops;
  /// Reads of a carrier in a linalg body, each of its own row.
  llvm::MapVector<Operation *, Axis> rowReads;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_AXISANALYSIS_H
