// Predicts a run by playing its schedule through as the runtime would.

#include "common/Simulation.h"
#include "common/Steps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

using namespace baton;
using Work = Workload::Step;
using Kind = Work::Kind;
using Lane = TimelineSpan::Lane;

/// Past this many steps, the rest of a run is taken to go as its middle did.
constexpr int64_t kMaxSteps = 200'000;
/// A GEMM fetches its weights as it computes, but not for nothing.
constexpr double kUnhiddenShare = 0.2;
/// What each further thread adds, with launches ending unevenly.
constexpr double kThreadShare = 0.95;
/// The runtime's own work for a micro-batch or a transfer.
constexpr double kBookkeepingSeconds = 4e-7;

namespace {
class Simulator {
public:
  /// Plays the first `count` micro-batches.
  Simulator(const Workload &workload, const Plan &plan, const Profile &profile,
            int64_t count);
  Prediction run();

private:
  struct Action {
    Work step;
    int64_t microbatch;
  };
  struct Rank {
    std::vector<Action> actions;
    size_t next = 0;
    double now = 0;
  };
  struct Transfer {
    int64_t from = -1;
    int64_t to = -1;
    double bytes = 0;
    double posted = 0;
    double arrives = -1;
  };

  std::vector<Action> listActions(int64_t index) const;
  double getShare(int64_t microbatch) const;
  double getSeconds(const Work &step, size_t stage, int64_t microbatch) const;
  void post(int64_t stage, const Action &action, Transfer &transfer);
  /// Returns false if the stage is blocked.
  bool advance(size_t stage);

  const Workload &workload;
  const Plan &plan;
  const Profile &profile;
  int64_t count;
  double threads = 1 + kThreadShare * static_cast<double>(plan.threads - 1);
  std::vector<Rank> ranks;
  std::vector<Transfer> transfers;
  /// When the link from one stage to another, or within one, comes free.
  std::map<std::pair<int64_t, int64_t>, double> links;
  Prediction result;
};
} // namespace

Simulator::Simulator(const Workload &workload, const Plan &plan,
                     const Profile &profile, int64_t count)
    : workload(workload), plan(plan), profile(profile), count(count),
      transfers(workload.transfers * count) {
  for (int64_t stage = 0; stage < std::ssize(workload.stages); ++stage)
    ranks.push_back({listActions(stage)});
  result.stages.resize(ranks.size());
}

std::vector<Simulator::Action> Simulator::listActions(int64_t index) const {
  const Workload::Stage &stage = workload.stages[index];
  std::vector<Work> prefetches, waits;
  std::vector<std::vector<Work>> turns(1);
  for (const Work &work : stage.steps) {
    if (work.kind == Kind::Yield)
      turns.emplace_back();
    else
      (work.kind == Kind::Prefetch ? prefetches : turns.back()).push_back(work);
    if (work.kind >= Kind::Send && work.kind <= Kind::Collective)
      waits.push_back({Kind::Wait, work.transfer});
  }
  std::vector<Action> actions;
  auto add = [&](const std::vector<Work> &works, int64_t microbatch) {
    for (const Work &work : works)
      actions.push_back({work, microbatch});
  };
  Schedule schedule{std::ssize(workload.stages), count, plan.chain,
                    plan.prefetch, plan.overlaps};
  forEachStep(schedule, index, stage.yields, [&](const Step &step) {
    if (step.kind != Step::Kind::Compute)
      return add(step.kind == Step::Kind::Start ? prefetches : waits,
                 step.microbatch);
    // A yield stands for the wave's fetches here.
    actions.push_back({{Kind::Yield, 0, stage.fetchBytes}, step.microbatch});
    forEachTurn(step.members, turns.size(), [&](int64_t member, size_t turn) {
      add(turns[turn], step.microbatch + member);
    });
  });
  return actions;
}

double Simulator::getShare(int64_t microbatch) const {
  int64_t rows = plan.batch / plan.microbatches +
                 (microbatch < plan.batch % plan.microbatches);
  return plan.scale * static_cast<double>(rows) /
         static_cast<double>(plan.batch);
}

double Simulator::getSeconds(const Work &step, size_t index,
                             int64_t microbatch) const {
  const Workload::Stage &stage = workload.stages[index];
  double share = getShare(microbatch);
  auto neighbours = static_cast<double>(
      profile.countNeighbours(std::ssize(ranks) * workload.width));
  auto getRate = [&](double footprint) {
    return footprint * neighbours <= profile.cacheBytes
               ? profile.cacheBytesPerSecond
               : profile.memoryBytesPerSecond;
  };
  double multiplying = share * step.weightFlops / profile.flopsPerSecond;
  double reading = step.weightBytes / getRate(stage.weightBytes);
  double rest = share * (step.otherFlops / profile.flopsPerSecond +
                         step.bytes / profile.cacheBytesPerSecond);
  return (std::max(multiplying, reading) +
          kUnhiddenShare * std::min(multiplying, reading) + rest) /
             threads +
         step.launches * profile.launchSeconds;
}

void Simulator::post(int64_t stage, const Action &action, Transfer &transfer) {
  Kind kind = action.step.kind;
  if (kind == Kind::Send || kind == Kind::Collective) {
    transfer.from = stage;
    transfer.bytes = action.step.bytes * getShare(action.microbatch);
    result.stages[stage].sentBytes += transfer.bytes;
  }
  if (kind != Kind::Send)
    transfer.to = stage;
  transfer.posted = std::max(transfer.posted, ranks[stage].now);
  if (transfer.from < 0 || transfer.to < 0)
    return;
  int64_t first = transfer.from * workload.width;
  int64_t last = (transfer.to + 1) * workload.width - 1;
  const Profile::Link &link = profile.getLink(
      first, kind == Kind::Collective ? last : transfer.to * workload.width);
  double &free = links[{transfer.from, transfer.to}];
  double begin = std::max(transfer.posted, free);
  free = begin + transfer.bytes / link.bytesPerSecond;
  transfer.arrives = begin + link.getSeconds(transfer.bytes);
  auto show = [&](int64_t where, Lane lane) {
    result.spans.push_back({where * workload.width, lane, action.microbatch,
                            begin, transfer.arrives});
  };
  show(transfer.from, kind == Kind::Collective ? Lane::Collective : Lane::Send);
  if (kind != Kind::Collective)
    show(transfer.to, Lane::Recv);
}

bool Simulator::advance(size_t stage) {
  Rank &rank = ranks[stage];
  if (rank.next == rank.actions.size())
    return false;
  const auto &[step, microbatch] = rank.actions[rank.next];
  double seconds = kBookkeepingSeconds;
  auto getTransfer = [&]() -> Transfer & {
    const Action &action = rank.actions[rank.next];
    return transfers[action.microbatch * workload.transfers +
                     action.step.transfer];
  };
  auto show = [&, index = microbatch](Lane lane) {
    result.spans.push_back({static_cast<int64_t>(stage) * workload.width, lane,
                            index, rank.now, rank.now + seconds});
  };
  if (step.kind == Kind::Wait) {
    if (getTransfer().arrives < 0)
      return false;
    rank.now = std::max(rank.now, getTransfer().arrives);
    seconds = 0;
  } else if (step.kind == Kind::Compute) {
    seconds = getSeconds(step, stage, microbatch);
    show(Lane::Compute);
  } else if (step.kind != Kind::Yield) {
    post(static_cast<int64_t>(stage), rank.actions[rank.next], getTransfer());
  } else if (step.bytes > 0) {
    seconds = step.bytes / profile.fetchBytesPerSecond / threads;
    show(Lane::Copy);
    // A GPU uploads while it computes.
    if (workload.onGpu)
      for (const Work &each : workload.stages[stage].steps)
        if (each.kind == Kind::Compute)
          seconds -= static_cast<double>(plan.chain) *
                     getSeconds(each, stage, microbatch);
    seconds = std::max(seconds, 0.0);
  }
  rank.now += seconds;
  result.stages[stage].busySeconds += seconds;
  ++rank.next;
  return true;
}

Prediction Simulator::run() {
  for (bool moved = true; std::exchange(moved, false);)
    for (size_t stage = 0; stage < ranks.size(); ++stage)
      while (advance(stage))
        moved = true;
  double busy = 0;
  for (size_t stage = 0; stage < ranks.size(); ++stage) {
    const Rank &rank = ranks[stage];
    result.seconds = std::max<double>(
        result.seconds, rank.next == rank.actions.size() ? rank.now : INFINITY);
    busy += result.stages[stage].busySeconds;
  }
  // More ranks than cores take turns on them.
  int64_t all = std::ssize(ranks) * workload.width;
  if (int64_t neighbours = profile.countNeighbours(all);
      profile.cores > 0 && neighbours * plan.threads > profile.cores)
    result.seconds = std::max(
        result.seconds, busy / static_cast<double>(ranks.size()) *
                            static_cast<double>(neighbours * plan.threads) /
                            static_cast<double>(profile.cores));
  return std::move(result);
}

Prediction baton::predict(const Workload &workload, const Plan &plan,
                          const Profile &profile) {
  int64_t steps = 1;
  for (const Workload::Stage &stage : workload.stages)
    steps += std::ssize(stage.steps);
  // Half of it is still whole waves.
  int64_t unit = 2 * plan.chain;
  int64_t most =
      std::max<int64_t>(std::min<int64_t>(kMaxSteps / steps, 256) / unit, 1) *
      unit;
  int64_t count = std::min(plan.microbatches, most);
  Prediction whole = Simulator(workload, plan, profile, count).run();
  if (count == plan.microbatches || std::isinf(whole.seconds))
    return whole;
  Prediction half = Simulator(workload, plan, profile, count / 2).run();
  double more = 2.0 * static_cast<double>(plan.microbatches - count) /
                static_cast<double>(count);
  whole.seconds += more * (whole.seconds - half.seconds);
  for (size_t i = 0; i < whole.stages.size(); ++i) {
    Prediction::Stage &stage = whole.stages[i];
    stage.busySeconds +=
        more * (stage.busySeconds - half.stages[i].busySeconds);
    stage.sentBytes += more * (stage.sentBytes - half.stages[i].sentBytes);
  }
  return whole;
}
