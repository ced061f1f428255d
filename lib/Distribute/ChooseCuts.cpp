// Balances stages by dynamic programming over the candidate cuts.

#include "ChooseCuts.h"
#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::baton;

/// What writing or reading a message costs its stage.
constexpr double kEdgeCostPerByte = 8;
/// Each costs a search.
constexpr size_t kMaxByteLimits = 6;

namespace {
struct Score {
  size_t idleStages = SIZE_MAX;
  double costliest = 0;
  /// Evens out the other stages, which the costliest says nothing about.
  double sumOfSquares = 0;
  auto operator<=>(const Score &) const = default;
};

struct Choice {
  SmallVector<size_t> cuts;
  Score score;
  double bytes = 0;
  double mostBytes = 0;
};
} // namespace

/// Makes the costliest stage or link as cheap as possible.
static Choice balance(ArrayRef<double> costBefore,
                      ArrayRef<CutCandidate> candidates, size_t count,
                      double linkPerByte) {
  std::vector<CutCandidate> points = {{0, 0, true}};
  llvm::append_range(points, candidates);
  points.push_back({costBefore.size() - 1, 0, true});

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
              compute + kEdgeCostPerByte * (points[i].bytes + points[j].bytes);
          Score score{best[i].idleStages + (compute == 0),
                      std::max({best[i].costliest, cost,
                                linkPerByte * points[j].bytes}),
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

  Choice choice{SmallVector<size_t>(count), best.back()};
  for (size_t stage = count, j = points.size() - 1; stage > 0; --stage) {
    j = start[stage][j];
    choice.cuts[stage - 1] = points[j].position;
    choice.bytes += points[j].bytes;
    choice.mostBytes = std::max(choice.mostBytes, points[j].bytes);
  }
  return choice;
}

/// The search is quadratic, so a deep program keeps only the narrowest
/// candidate in each small share of its cost.
static SmallVector<CutCandidate> thinOut(ArrayRef<double> costBefore,
                                         ArrayRef<CutCandidate> candidates,
                                         size_t count) {
  constexpr size_t kPerStage = 64, kAtLeast = 1024;
  size_t wanted = std::max(kPerStage * (count + 1), kAtLeast);
  if (candidates.size() <= wanted || costBefore.back() == 0)
    return llvm::to_vector(candidates);
  auto getShare = [&](const CutCandidate &cut) {
    return std::floor(costBefore[cut.position] / costBefore.back() *
                      static_cast<double>(wanted));
  };
  SmallVector<CutCandidate> kept;
  for (const CutCandidate &cut : candidates)
    if (kept.empty() || cut.required || kept.back().required ||
        getShare(cut) != getShare(kept.back()))
      kept.push_back(cut);
    else if (cut.bytes < kept.back().bytes)
      kept.back() = cut;
  return kept.size() > 2 * count ? kept : llvm::to_vector(candidates);
}

SmallVector<size_t> baton::chooseCuts(ArrayRef<double> opCosts,
                                      ArrayRef<CutCandidate> candidates,
                                      size_t count, PipelineCosts costs) {
  std::vector<double> costBefore(opCosts.size() + 1);
  std::partial_sum(opCosts.begin(), opCosts.end(), costBefore.begin() + 1);
  // The first micro-batch pays for every link, and the others for the slowest
  // stage. So narrower cuts may win although they balance less well.
  auto rank = [&](const Choice &choice) {
    return std::pair(choice.score.idleStages,
                     (costs.microbatches - 1) * choice.score.costliest +
                         (costs.linkPerByte + 2 * kEdgeCostPerByte) *
                             choice.bytes);
  };
  SmallVector<CutCandidate> allowed = thinOut(costBefore, candidates, count);
  Choice last = balance(costBefore, allowed, count, costs.linkPerByte);
  Choice best = last;
  for (size_t limit = 0; limit < kMaxByteLimits && count > 0; ++limit) {
    size_t dropped = allowed.size();
    llvm::erase_if(allowed, [&](const CutCandidate &cut) {
      return !cut.required && cut.bytes >= last.mostBytes;
    });
    if (allowed.size() < count || allowed.size() == dropped)
      break;
    last = balance(costBefore, allowed, count, costs.linkPerByte);
    best = rank(last) < rank(best) ? last : best;
  }
  return best.cuts;
}
