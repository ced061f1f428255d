// Balances stages by dynamic programming over the candidate cuts.

#include "ChooseCuts.h"
#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::baton;

namespace {
struct Score {
  size_t idleStages = SIZE_MAX;
  double costliest = 0;
  /// Evens out the other stages, which the costliest says nothing about.
  double sumOfSquares = 0;
  auto operator<=>(const Score &) const = default;
};
} // namespace

SmallVector<size_t> baton::chooseCuts(ArrayRef<double> opCosts,
                                      ArrayRef<CutCandidate> candidates,
                                      size_t count) {
  std::vector<double> costBefore(opCosts.size() + 1);
  std::partial_sum(opCosts.begin(), opCosts.end(), costBefore.begin() + 1);
  std::vector<CutCandidate> points = {{0, 0, true}};
  llvm::append_range(points, candidates);
  points.push_back({opCosts.size(), 0, true});

  // best[j]: the stages so far, if the last of them ends at point j.
  std::vector<Score> best(points.size());
  best[0].idleStages = 0;
  std::vector<std::vector<unsigned>> start(count + 1);
  for (size_t stage = 0; stage <= count; ++stage) {
    std::vector<Score> next(points.size());
    start[stage].resize(points.size());
    for (size_t j = stage + 1; j + count - stage < points.size(); ++j) {
      for (size_t i = j; i-- > stage;) {
        double compute =
            costBefore[points[j].position] - costBefore[points[i].position];
        if (next[j].idleStages == 0 && compute > next[j].costliest)
          break;
        if (best[i].idleStages != SIZE_MAX) {
          double cost =
              compute + points[i].transferCost + points[j].transferCost;
          Score score{best[i].idleStages + (compute == 0),
                      std::max(best[i].costliest, cost),
                      best[i].sumOfSquares + cost * cost};
          if (score < next[j]) {
            next[j] = score;
            start[stage][j] = i;
          }
        }
        if (points[i].required)
          break;
      }
    }
    best = std::move(next);
  }

  SmallVector<size_t> cuts(count);
  for (size_t stage = count, j = points.size() - 1; stage > 0; --stage) {
    j = start[stage][j];
    cuts[stage - 1] = points[j].position;
  }
  return cuts;
}
