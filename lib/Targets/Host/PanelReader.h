// Reads a GEMM's rhs: as the words that it is stored in, or through a stage.

#ifndef BATON_LIB_TARGETS_HOST_PANELREADER_H
#define BATON_LIB_TARGETS_HOST_PANELREADER_H

#include "GemmPlan.h"
#include "baton/Kernels/Decoding.h"

namespace mlir::baton {

/// The *stage* is a slice on the stack, packed and of the sums' type. A *line*
/// is one row of a panel's words, counted from the start of the slice.
class PanelReader {
public:
  PanelReader(KernelBuilder &b, const GemmPlan &plan);

  void fillStage(const GemmSlice &slice);
  Value loadStaged(Value step, int64_t vector);

  /// The rest is for a packed rhs.
  Value getWords() const { return words; }
  Value findLine(const GemmSlice &slice, KernelBuilder::Index line);
  Value loadWords(const GemmSlice &slice, Value line, int64_t vector);
  Value decodeLevels(Value loaded, int64_t position);
  /// For the group that starts at `step`, one for each vector.
  SmallVector<Scaling> loadScalings(const GemmSlice &slice, Value step);
  /// Calls `use` with each step of the slice and its vectors of weights, in
  /// loops that carry `carried`.
  void decode(const GemmSlice &slice, MutableArrayRef<Value> carried,
              function_ref<void(Value, ValueRange)> use);
  /// Weights come from main memory. The tile at `row`, in so many `steps` from
  /// `step`, fetches its share of the next slice, so that the memory is never
  /// idle and never waited for.
  void prefetch(const GemmSlice &slice, Value row, int64_t height, Value step,
                int64_t steps);

private:
  Value getPanelNumber(const GemmSlice &slice);
  void copyUnpacked(const GemmSlice &slice);
  Value getStage();

  KernelBuilder &b;
  const GemmPlan &plan;
  Value words, scales, offsets, stage;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_PANELREADER_H
