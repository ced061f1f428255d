// The profile that a run's time is predicted from, and the drawing of a run.

#ifndef BATON_RUNTIME_TOOLS_FORECAST_H
#define BATON_RUNTIME_TOOLS_FORECAST_H

#include "Options.h"
#include "common/Manifest.h"
#include "common/Profile.h"

namespace baton {

/// The profile that `options` name, or else this host's.
Profile loadProfile(const Options &options, const Manifest &manifest);

/// Each of `events` is one rank's part of a trace.
std::string drawTrace(const std::vector<std::string> &events,
                      const Options &options);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_FORECAST_H
