// A run's predicted time, and the drawing of its measured one.

#ifndef BATON_RUNTIME_TOOLS_FORECAST_H
#define BATON_RUNTIME_TOOLS_FORECAST_H

#include "Options.h"
#include "common/Manifest.h"
#include "common/Profile.h"

namespace baton {

/// The profile that `options` name, or else this host's.
Profile loadProfile(const Options &options, const Manifest &manifest);

/// For one rank's `inputs`. Nothing if the artefact does not say what it does.
std::optional<double> predictSeconds(const Manifest &manifest,
                                     const std::vector<Tensor> &inputs,
                                     unsigned threads, const Profile &profile);

/// Each of `events` is one rank's part of a trace.
std::string drawTrace(const std::vector<std::string> &events,
                      const Options &options);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_FORECAST_H
