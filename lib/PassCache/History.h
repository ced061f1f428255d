// Explains misses by comparing a run with the last one of the same label.

#ifndef BATON_LIB_PASSCACHE_HISTORY_H
#define BATON_LIB_PASSCACHE_HISTORY_H

#include "Plan.h"

namespace mlir::baton {

/// What a run's keys were made from, apart from its passes.
struct Circumstances {
  Digest sharedCode, settings, input;
};

/// Gives each pass that missed its reason, and remembers this run.
void explainMisses(Store &store, StringRef label, const Circumstances &now,
                   const Plan &plan,
                   MutableArrayRef<PassStatistics> statistics);

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_HISTORY_H
