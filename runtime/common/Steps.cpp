// The order in which each rank takes its micro-batches.

#include "common/Steps.h"

#include <algorithm>

using namespace baton;

/// One wave computes while later ones receive and the one before it sends.
void baton::forEachStep(const Schedule &schedule, int64_t stage, bool yields,
                        const std::function<void(const Step &)> &visit) {
  int64_t count = schedule.microbatches;
  int64_t wave = yields ? schedule.chain : 1;
  int64_t started = 0, drained = 0;
  for (int64_t first = 0; first < count; first += wave) {
    int64_t end = std::min(first + wave, count);
    for (; started < std::min(end + schedule.prefetch, count); ++started)
      visit({Step::Kind::Start, stage, started, started % wave});
    visit({Step::Kind::Compute, stage, first, 0, end - first});
    for (; drained < (schedule.overlaps && end < count ? first : end);
         ++drained)
      visit({Step::Kind::Drain, stage, drained, drained % wave});
  }
}
