// How long a run should take.

#include "session/Prediction.h"
#include "common/Simulation.h"
#include "exec/Rank.h"

#include <cmath>

using namespace baton;

std::optional<double> baton::predictSeconds(const Manifest &manifest,
                                            const std::vector<Tensor> &inputs,
                                            unsigned threads,
                                            const Profile &profile) {
  std::optional<Workload> workload = Workload::parse(manifest.workload);
  if (!workload)
    return std::nullopt;
  int64_t count = Rank::countMicrobatches(manifest, inputs);
  Plan plan{1,      count, manifest.chain, manifest.prefetch, manifest.overlaps,
            threads};
  if (count > 1)
    plan.batch = inputs[manifest.batchInput].type.shape[manifest.batchDim];
  // The work is taken to follow the size of the input with the batch.
  if (!inputs.empty()) {
    const Shape &declared = manifest.inputs[manifest.batchInput].shape;
    for (size_t dim = 0; dim < declared.size(); ++dim)
      if (declared[dim] == kDynamic)
        plan.scale *=
            static_cast<double>(inputs[manifest.batchInput].type.shape[dim]) /
            static_cast<double>(workload->assumedSize);
  }
  double seconds = predict(*workload, plan, profile).seconds;
  return std::isfinite(seconds) ? std::optional(seconds) : std::nullopt;
}
