// Predictions, against pipelines whose times follow from a formula.

#include "common/Simulation.h"

#include <cmath>
#include <gtest/gtest.h>

using namespace baton;
using Kind = Workload::Step::Kind;

/// A flop, or a byte on a link, takes a second.
static Profile getSlowMachine() {
  Profile profile;
  profile.flopsPerSecond = 1;
  profile.localLink = {1, 0};
  return profile;
}

static Workload makePipeline(const std::vector<double> &flops, double bytes) {
  Workload workload;
  workload.transfers = std::ssize(flops) - 1;
  for (int64_t i = 0; i < std::ssize(flops); ++i) {
    auto &steps = workload.stages.emplace_back().steps;
    if (i > 0)
      steps = {{Kind::Prefetch, i - 1}, {Kind::Wait, i - 1}};
    steps.push_back({Kind::Compute, 0, 0, flops[i]});
    if (i < workload.transfers)
      steps.push_back({Kind::Send, i, bytes});
  }
  return workload;
}

TEST(Prediction, HasTheBubbleOfAnEvenPipeline) {
  for (int64_t stages : {1, 2, 5})
    for (int64_t count : {1, 4, 1 << 18}) {
      Prediction run = predict(makePipeline(std::vector(stages, 1e6), 0),
                               {count, count}, getSlowMachine());
      double expected = 1e6 * static_cast<double>(count + stages - 1) /
                        static_cast<double>(count);
      EXPECT_NEAR(run.seconds, expected, 1e3) << stages << " x " << count;
      EXPECT_NEAR(run.stages.back().busySeconds, 1e6, 1e3);
    }
}

TEST(Prediction, GoesAtThePaceOfTheSlowestStage) {
  EXPECT_NEAR(
      predict(makePipeline({8, 80, 16}, 0), {8, 8}, getSlowMachine()).seconds,
      1 + 80 + 2, 1e-3);
}

TEST(Prediction, HidesASendOnlyWithOverlap) {
  Profile cluster = getSlowMachine();
  cluster.ranksPerHost = 1;
  cluster.networkLink = cluster.localLink;
  Workload workload = makePipeline({80, 80}, 40);
  Prediction hidden = predict(workload, {8, 8}, cluster);
  EXPECT_NEAR(hidden.seconds, 80 + 5 + 10, 1e-3);
  EXPECT_NEAR(hidden.stages[0].sentBytes, 40, 1e-9);
  EXPECT_NEAR(predict(workload, {8, 8, 1, 0, false}, cluster).seconds,
              8 * 15 + 10, 1e-3);
}

TEST(Prediction, IsInfiniteForADeadlock) {
  Workload workload;
  workload.transfers = 2;
  for (int64_t own : {0, 1})
    workload.stages.push_back(
        {{{Kind::Recv, 1 - own}, {Kind::Wait, 1 - own}, {Kind::Send, own, 1}}});
  EXPECT_TRUE(std::isinf(predict(workload, {}, Profile()).seconds));
}

TEST(Workload, ReadsWhatItWrites) {
  std::string text = makePipeline({3, 5}, 7).toJson();
  EXPECT_EQ(Workload::parse(text).value_or(Workload()).toJson(), text);
  EXPECT_FALSE(Workload::parse(text.substr(0, text.size() - 1)));
}
