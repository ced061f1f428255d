// Takes one stage of a program through the steps of its schedule.

#ifndef BATON_RUNTIME_EXEC_RANK_H
#define BATON_RUNTIME_EXEC_RANK_H

#include "common/Steps.h"
#include "exec/Microbatch.h"

namespace baton {

struct StageCode {
  BatonFunction body;
  /// These two may be null.
  BatonFunction prefetch;
  BatonWave wave;
  std::span<const BatonExternal> externals;
};

/// It borrows its code, its devices, its transport and its weights.
class Rank {
public:
  /// `accelerator` is null if the artefact is for the host. A run throws
  /// PeerFailed soon after `isStopped` is set.
  Rank(const Manifest &manifest, int number, const StageCode &code,
       Device &host, Accelerator *accelerator, Clock::duration timeout,
       OffloadOptions offloads, const std::atomic<bool> &isStopped);

  /// A run needs a transport, and each argument that is not an input.
  void connect(Transport &transport);
  std::span<Argument> getArguments() { return bindings.arguments; }
  /// Forgets its transport, and all that a failed run has left.
  void reset();

  /// What a run works on. The inputs have been checked and sharded.
  struct Tensors {
    std::span<const Tensor> inputs;
    /// One for each of the stage's results. Any but the rank's own are kept
    /// outside its memory budget, and must not outlive it.
    std::span<Result> results;
  };
  std::span<Result> getOwnResults() { return ownResults; }

  /// The two halves of a rehearsal, which does ahead of time all that would
  /// block a GPU's run on tensors like these. No rank may start to run before
  /// every rank has rehearsed. The first returns false if it met control flow
  /// that depends on data.
  bool allocateFor(const Tensors &tensors);
  void captureFor(const Tensors &tensors);
  /// Whether it still has all the memory of its earlier rehearsals.
  bool isKeepingMemory();
  /// Returns when all of this rank's transfers are complete. After a failure,
  /// abort the transport before the rank is reset or destroyed.
  void run(const Tensors &tensors, Trace *trace);

  const Manifest::Function &getStage() const { return bindings.stage; }
  /// This rank's part of one of its stage's outputs, from its own results.
  Tensor getOutput(size_t output) const;
  /// Of weights, inputs, outputs and everything between.
  size_t getPeakBytes() const { return services.meter.peakBytes; }
  Offloader &getOffloader() { return *offloader; }
  RankServices &getServices() { return services; }
  const RankServices &getServices() const { return services; }
  /// Micro-batches finished in all runs. Any thread may ask.
  int64_t getProgress() const { return progress; }

  static int64_t countMicrobatches(const Manifest &manifest,
                                   std::span<const Tensor> inputs);

private:
  /// Holds one micro-batch after another, all at one place in their waves.
  struct Seat {
    Seat(Rank &rank, int64_t member)
        : member(member), state(rank.services, rank.bindings, member) {}

    int64_t member;
    std::optional<int64_t> microbatch;
    Microbatch state;
  };

  bool rehearseOnce(const Tensors &tensors, Accelerator::Phase phase);
  void leaveRehearsal();
  void forEachPool(auto visit);
  void releaseRunsBuffers();
  void noteCallersMemory(const Tensors &tensors);
  void bind(const Tensors &tensors);
  void takeSteps(const Tensors &tensors);
  Microbatch &takeSeat(const Step &step);
  Seat &findSeat(int64_t microbatch);
  void computeWave(const Step &step);

  RankServices services;
  StageCode code;
  OffloadOptions offloads;
  std::optional<Offloader> offloader;
  Bindings bindings;
  std::vector<Result> ownResults{bindings.stage.results.size()};
  /// What the host's inputs count for in the memory.
  size_t inputBytes = 0;
  std::deque<Seat> seats;
  std::vector<Frame *> members;
  std::atomic<int64_t> progress = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_RANK_H
