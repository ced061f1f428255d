// The scheduler and its pages, against a model of what the ranks would hold.

#include "generate/Scheduler.h"

#include <cmath>
#include <deque>
#include <gtest/gtest.h>
#include <random>

using namespace baton;

constexpr int64_t kSlots = PageCache::kSlots;

namespace {
/// Each slot holds a hash of the tokens up to its own, as a key depends on
/// them.
class Simulation {
public:
  explicit Simulation(unsigned seed)
      : random(seed), depth(1 + pick(3)), decoder(makeDecoder()),
        scheduler(decoder, depth), slots(decoder.pages.size()) {}

  void run();

private:
  struct Sequence {
    std::vector<int64_t> tokens;
    size_t finalLength;
  };

  int64_t pick(int64_t count) { return static_cast<int64_t>(random() % count); }
  Manifest::Decoder makeDecoder();
  void add();
  void execute(const StepPlan &step);
  uint64_t &locate(const StepPlan &step, size_t pool, size_t token,
                   int64_t position);

  std::mt19937 random;
  int64_t depth;
  Manifest::Decoder decoder;
  Scheduler scheduler;
  std::vector<std::map<int64_t, uint64_t>> slots;
  std::map<uint64_t, Sequence> sequences;
  uint64_t lastRequest = 0;
  std::deque<StepPlan> inFlight;
};
} // namespace

Manifest::Decoder Simulation::makeDecoder() {
  Manifest::Decoder made{2,           200, 1 + pick(6), 8 + pick(70),
                         pick(4) > 0, {},  {},          {}};
  for (int64_t window : {int64_t{0}, 1 + pick(50)})
    if (pick(3) > 0 || (window > 0 && made.pages.empty())) {
      made.windows.push_back(window);
      made.pages.push_back(13 + pick(30));
    }
  return made;
}

void Simulation::add() {
  // Mostly zeros, so that many prompts share a prefix.
  std::vector<int64_t> tokens(1 + pick(150));
  for (int64_t &token : tokens)
    token = pick(60) == 0;
  int64_t count = 1 + pick(40);
  scheduler.add(++lastRequest, {tokens, count});
  sequences[lastRequest] = {tokens, tokens.size() + count};
}

uint64_t &Simulation::locate(const StepPlan &step, size_t pool, size_t token,
                             int64_t position) {
  int32_t page = step.tables[pool].at(step.starts[token] + position / kSlots);
  EXPECT_TRUE(page >= 0 && page < decoder.pages[pool]) << page;
  return slots[pool][page * kSlots + position % kSlots];
}

void Simulation::execute(const StepPlan &step) {
  ASSERT_LE(std::ssize(step.tokens), decoder.stepTokens);
  for (size_t pool = 0; pool < slots.size(); ++pool) {
    int64_t window = decoder.windows[pool];
    for (size_t i = 0; i < step.tokens.size(); ++i) {
      int64_t at = step.positions[i];
      // A window of one has nothing before it to depend on.
      uint64_t before =
          at > 0 && window != 1 ? locate(step, pool, i, at - 1) : 0;
      locate(step, pool, i, at) = mixBits(before, step.tokens[i]);
    }
    for (const StepPlan::Pick &own : step.picks) {
      const std::vector<int64_t> &tokens = sequences.at(own.request).tokens;
      ASSERT_EQ(step.positions[own.index] + 1, std::ssize(tokens));
      uint64_t hash = 0;
      for (int64_t at = 0; at < std::ssize(tokens); ++at) {
        hash = mixBits(window != 1 ? hash : 0, tokens[at]);
        if (window == 0 || at + window >= std::ssize(tokens))
          ASSERT_EQ(locate(step, pool, own.index, at), hash) << at;
      }
    }
  }
}

void Simulation::run() {
  for (int round = 0; round < 300 || !sequences.empty(); ++round) {
    ASSERT_LT(round, 20000) << "some sequence waits for ever";
    if (round < 300 && pick(8) == 0)
      add();
    if (pick(40) == 0 && !sequences.empty()) {
      auto gone = std::next(sequences.begin(), pick(std::ssize(sequences)));
      scheduler.cancel(gone->first);
      sequences.erase(gone);
    }
    for (StepPlan step; std::ssize(inFlight) < depth && scheduler.plan(step);) {
      ASSERT_NO_FATAL_FAILURE(execute(step));
      inFlight.push_back(step);
    }
    if (inFlight.empty())
      continue;
    for (const StepPlan::Pick &own : inFlight.front().picks) {
      std::optional<NewToken> made = scheduler.accept(own.request, 0);
      ASSERT_EQ(made.has_value(), sequences.contains(own.request));
      if (!made)
        continue;
      Sequence &sequence = sequences[own.request];
      sequence.tokens.push_back(0);
      ASSERT_EQ(made->ending == Ending::Length,
                sequence.tokens.size() == sequence.finalLength);
      if (made->ending != Ending::None)
        sequences.erase(own.request);
    }
    inFlight.pop_front();
  }
  EXPECT_TRUE(scheduler.isEmpty());
  EXPECT_EQ(scheduler.getCache().countUsed(), 0);
}

TEST(Scheduler, EveryTokenSeesItsOwnSequenceAndAllPagesComeBack) {
  for (unsigned seed = 0; seed < 100; ++seed)
    ASSERT_NO_FATAL_FAILURE(Simulation(seed).run()) << "seed " << seed;
}

TEST(Scheduler, EachStageHasAnEqualShareOfTheSequences) {
  Manifest::Decoder decoder{2, 100, 9, 64, true, {0}, {100}, {}};
  Scheduler scheduler(decoder, 3);
  std::vector<int64_t> prompt = {1};
  for (uint64_t request = 0; request < 9; ++request)
    scheduler.add(request, {prompt, 50});
  std::deque<StepPlan> inFlight;
  for (int round = 0; round < 30; ++round) {
    for (StepPlan step; inFlight.size() < 3 && scheduler.plan(step);)
      inFlight.push_back(step);
    ASSERT_EQ(inFlight.size(), round == 0 ? 1 : 3);
    ASSERT_EQ(inFlight.front().picks.size(), round == 0 ? 9 : 3);
    for (const StepPlan::Pick &own : inFlight.front().picks)
      scheduler.accept(own.request, 0);
    inFlight.pop_front();
  }
}

TEST(Sampler, TakesTheFirstOfTheLikeliestAndNothingFromNaN) {
  Sampler sampler;
  for (size_t count = 2; count < 12; ++count)
    for (size_t at = 0; at + 1 < count; ++at) {
      std::vector<float> logits(count, -INFINITY);
      EXPECT_EQ(sampler.choose(logits, {}, 0), kNoToken);
      logits[at] = logits.back() = -3;
      EXPECT_EQ(sampler.choose(logits, {}, 0), at);
      logits[at] = -2;
      EXPECT_EQ(sampler.choose(logits, {1e-30}, 0), at);
      logits[at] = NAN;
      EXPECT_EQ(sampler.choose(logits, {1}, 0), kNoToken);
    }
}
