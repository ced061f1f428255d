// What a rank must hold at once to take its steps.

#include "common/Steps.h"

#include <algorithm>
#include <vector>

using namespace baton;

Occupancy::Occupancy(const Schedule &schedule, int64_t stage, bool yields) {
  std::vector<int64_t> freeSeats(schedule.chain);
  int64_t nowStarted = 0, nowUnfinished = 0;
  forEachStep(schedule, stage, yields, [&](const Step &step) {
    switch (step.kind) {
    case Step::Kind::Start:
      started = std::max(started, ++nowStarted);
      freeSeats[step.member] > 0 ? --freeSeats[step.member] : ++seatCount;
      break;
    case Step::Kind::Compute:
      running = std::max(running, step.members);
      unfinished = std::max(unfinished, nowUnfinished += step.members);
      break;
    case Step::Kind::Drain:
      ++freeSeats[step.member];
      --nowStarted;
      --nowUnfinished;
      break;
    }
  });
}
