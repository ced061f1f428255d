// A step's tokens as the inputs of a decoder's program.

#ifndef BATON_RUNTIME_GENERATE_STEPINPUTS_H
#define BATON_RUNTIME_GENERATE_STEPINPUTS_H

#include "generate/Scheduler.h"

namespace baton {

/// The tokens fill a row for each micro-batch. The inputs, all of i32, are the
/// tokens, their positions, their starts, each row's columns that need logits,
/// a vector that is one longer than the first token's position unless the step
/// is batched, and the tables. The output is rows x those columns x logits.
class StepInputs {
public:
  /// Throws unless the program takes and gives such tensors.
  static void check(const Manifest &manifest, const std::string &name);

  /// Pads the `plan`, whose memory the tensors then point to.
  void layOut(const Manifest &manifest, StepPlan &plan);

  std::span<const Tensor> getTensors() const { return tensors; }
  /// Which of the output's vectors of logits is that of a pick.
  size_t locatePick(size_t pick) const { return places[pick]; }

private:
  std::vector<Tensor> tensors;
  std::vector<int32_t> columns, past;
  std::vector<size_t> places;
};

} // namespace baton

#endif // BATON_RUNTIME_GENERATE_STEPINPUTS_H
