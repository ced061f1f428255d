// Predicts a run by playing its schedule through as the runtime would.

#ifndef BATON_RUNTIME_COMMON_SIMULATION_H
#define BATON_RUNTIME_COMMON_SIMULATION_H

#include "common/Profile.h"
#include "common/Timeline.h"
#include "common/Workload.h"

namespace baton {

struct Prediction {
  struct Stage {
    double busySeconds = 0;
    double sentBytes = 0;
  };

  double seconds = 0;
  std::vector<Stage> stages;
  /// Of each stage's first rank. A long run has only those of its start.
  std::vector<TimelineSpan> spans;
};

/// The time is infinite if the stages would wait for each other.
Prediction predict(const Workload &workload, const Plan &plan,
                   const Profile &profile);

} // namespace baton

#endif // BATON_RUNTIME_COMMON_SIMULATION_H
