// How long a run should take.

#ifndef BATON_RUNTIME_SESSION_PREDICTION_H
#define BATON_RUNTIME_SESSION_PREDICTION_H

#include "common/Manifest.h"
#include "common/Profile.h"

namespace baton {

/// For one rank's `inputs`. Nothing if the artefact does not say what it does.
std::optional<double> predictSeconds(const Manifest &manifest,
                                     const std::vector<Tensor> &inputs,
                                     unsigned threads, const Profile &profile);

} // namespace baton

#endif // BATON_RUNTIME_SESSION_PREDICTION_H
