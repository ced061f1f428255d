// A schedule as data: the steps in which each rank takes its micro-batches.
//
// The runtime executes these steps, the verifier checks them, the simulator
// times them, and a memory budget counts what they keep in flight.

#ifndef BATON_RUNTIME_COMMON_STEPS_H
#define BATON_RUNTIME_COMMON_STEPS_H

#include <cstddef>
#include <cstdint>
#include <functional>

namespace baton {

/// All that decides the steps of a run.
struct Schedule {
  int64_t stages = 1;
  int64_t microbatches = 1;
  /// How many micro-batches take turns on a stage that yields.
  int64_t chain = 1;
  /// How many of the next micro-batches have their receives posted.
  int64_t prefetch = 1;
  /// Whether a micro-batch's transfers may end behind later compute.
  bool overlaps = true;
};

/// Each micro-batch is in one step of each kind, in the order of the kinds.
struct Step {
  enum class Kind : uint8_t {
    /// Posts the receives that are marked `prefetch`, and uploads the inputs.
    Start,
    /// Runs the stage's code on a wave of at most `chain` micro-batches.
    Compute,
    /// Waits for the transfers that are left, and frees the buffers.
    Drain
  };

  Kind kind;
  int64_t stage;
  int64_t microbatch;
  /// For Start and Drain, the micro-batch's place in its wave.
  int64_t member = 0;
  /// For Compute, how many micro-batches the wave has, from that one up.
  int64_t members = 1;
};

/// Visits the steps of each rank of `stage`, which may be too many to keep.
/// Unless it `yields`, a wave is one micro-batch. This is the only place that
/// knows their order.
void forEachStep(const Schedule &schedule, int64_t stage, bool yields,
                 const std::function<void(const Step &)> &visit);

/// What a Compute step means where yields cut the code into `turns` parts:
/// each of the wave's `members` takes its first turn, then each its second.
void forEachTurn(size_t members, size_t turns, auto visit) {
  for (size_t turn = 0; turn < turns; ++turn)
    for (size_t member = 0; member < members; ++member)
      visit(member, turn);
}

/// What a rank must hold at once to take some steps.
struct Occupancy {
  Occupancy(const Schedule &schedule, int64_t stage, bool yields);

  /// A micro-batch has a seat from its start until it has drained. Seats belong
  /// to a member, since each member of a chain may have its own stream.
  int64_t seatCount = 0;
  /// The most micro-batches that are computing, that have computed and not
  /// drained, and that have started and not drained.
  int64_t running = 0;
  int64_t unfinished = 0;
  int64_t started = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_STEPS_H
