// Chooses a token from its logits.

#ifndef BATON_RUNTIME_GENERATE_SAMPLER_H
#define BATON_RUNTIME_GENERATE_SAMPLER_H

#include <cstdint>
#include <span>
#include <vector>

namespace baton {

/// The temperature applies first, and then the two limits in their order.
struct Sampling {
  /// With 0, the first of the likeliest tokens is taken.
  double temperature = 0;
  /// With 0, any number may be drawn. Those that tie with the last stay too.
  int64_t topK = 0;
  double topP = 1;
  uint64_t seed = 0;
};

/// What logits give that hold a NaN, or have no finite largest.
constexpr int32_t kNoToken = -1;

/// A hash of the two, whose bits are as good as independent.
uint64_t mixBits(uint64_t hash, uint64_t word);

class Sampler {
public:
  /// The draw depends only on the seed and the `position`.
  int32_t choose(std::span<const float> logits, const Sampling &sampling,
                 int64_t position);

private:
  void keepMost(int64_t count);
  void keepShare(double share);
  double sumWeights() const;

  struct Candidate {
    int32_t token;
    float weight;
  };
  /// In the order of their tokens, so that rounding cannot reorder them.
  std::vector<Candidate> candidates;
  std::vector<float> ranked;
};

} // namespace baton

#endif // BATON_RUNTIME_GENERATE_SAMPLER_H
