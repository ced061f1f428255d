// Chooses a token from its logits.

#include "generate/Sampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

using namespace baton;

/// A million tokens that are this far below the likeliest are never drawn.
constexpr double kNegligible = -40;

/// The finaliser of SplitMix64.
uint64_t baton::mixBits(uint64_t hash, uint64_t word) {
  auto scramble = [](uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  };
  return scramble(scramble(hash) + word);
}

/// NaN if there is one. A compiler does not vectorise this by itself.
static float findLargest(std::span<const float> logits) {
  constexpr size_t kLanes = 4;
  using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
  Floats lanes = Floats{} - INFINITY;
  decltype(lanes < lanes) areNumbers = ~decltype(lanes < lanes){};
  auto take = [&](Floats some) {
    areNumbers &= some <= INFINITY;
    lanes = some > lanes ? some : lanes;
  };
  for (; logits.size() >= kLanes; logits = logits.subspan(kLanes)) {
    Floats some;
    std::memcpy(&some, logits.data(), sizeof some);
    take(some);
  }
  for (float logit : logits)
    take(Floats{} + logit);
  float largest = -INFINITY;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (!areNumbers[lane])
      return NAN;
    largest = std::max(largest, float{lanes[lane]});
  }
  return largest;
}

double Sampler::sumWeights() const {
  double total = 0;
  for (const Candidate &candidate : candidates)
    total += candidate.weight;
  return total;
}

void Sampler::keepMost(int64_t count) {
  if (count >= std::ssize(candidates))
    return;
  ranked.clear();
  for (const Candidate &candidate : candidates)
    ranked.push_back(candidate.weight);
  std::ranges::nth_element(ranked, ranked.begin() + count - 1, std::greater());
  std::erase_if(candidates, [least = ranked[count - 1]](Candidate candidate) {
    return candidate.weight < least;
  });
}

void Sampler::keepShare(double share) {
  double total = sumWeights();
  // All that are this light weigh less together than what is to be dropped.
  double floor = (1 - share) * total / static_cast<double>(candidates.size());
  ranked.clear();
  for (const Candidate &candidate : candidates)
    if (candidate.weight >= floor)
      ranked.push_back(candidate.weight);
  std::ranges::sort(ranked, std::greater());
  double sum = 0;
  float least = 0;
  for (float weight : ranked)
    if (sum += least = weight; sum >= share * total)
      break;
  std::erase_if(candidates,
                [&](Candidate candidate) { return candidate.weight < least; });
}

int32_t Sampler::choose(std::span<const float> logits, const Sampling &sampling,
                        int64_t position) {
  float largest = findLargest(logits);
  if (!std::isfinite(largest))
    return kNoToken;
  if (sampling.temperature == 0 || sampling.topK == 1)
    return static_cast<int32_t>(std::ranges::find(logits, largest) -
                                logits.begin());
  // A weight is its logit until the fewest are left.
  candidates.clear();
  double least = largest + kNegligible * sampling.temperature;
  for (int32_t token = 0; token < std::ssize(logits); ++token)
    if (logits[token] >= least)
      candidates.push_back({token, logits[token]});
  if (sampling.topK > 0)
    keepMost(sampling.topK);
  for (Candidate &candidate : candidates)
    candidate.weight = std::exp(static_cast<float>(
        (candidate.weight - largest) / sampling.temperature));
  if (sampling.topP < 1)
    keepShare(sampling.topP);
  double left = static_cast<double>(mixBits(sampling.seed, position) >> 11) *
                0x1p-53 * sumWeights();
  for (const Candidate &candidate : candidates)
    if (left -= candidate.weight; left < 0)
      return candidate.token;
  return candidates.back().token;
}
