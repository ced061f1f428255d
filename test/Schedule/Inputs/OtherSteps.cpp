// Stands in for the one function that orders micro-batches.

#include "common/Steps.h"

#include <cstdlib>

using namespace baton;

/// One micro-batch at a time, the last first. With $ONLY_STAGE_0 the other
/// stages go forwards.
void baton::forEachStep(const Schedule &schedule, int64_t stage, bool,
                        const std::function<void(const Step &)> &visit) {
  bool goesBackwards = stage == 0 || !std::getenv("ONLY_STAGE_0");
  for (int64_t i = 0; i < schedule.microbatches; ++i)
    for (Step::Kind kind :
         {Step::Kind::Start, Step::Kind::Compute, Step::Kind::Drain})
      visit({kind, stage, goesBackwards ? schedule.microbatches - 1 - i : i});
}
