// Runs one stage of a program over its micro-batches.

#ifndef BATON_RUNTIME_CORE_RANK_H
#define BATON_RUNTIME_CORE_RANK_H

#include "core/Weights.h"

namespace baton {

class Rank {
public:
  /// Loads and prepares the weights of this rank's stage, and no others.
  /// `params` may be null if the stage has no `baton.param`.
  /// `accelerator` is null if the artefact is for the host.
  Rank(const Artefact &artefact, Device &host, Accelerator *accelerator,
       Transport &transport, Checkpoint *params, Clock::duration timeout,
       const OffloadOptions &offloads = {});

  /// Does ahead of time all that would block a GPU's run on inputs of these
  /// shapes. No rank may start to run before every rank has rehearsed.
  void rehearse(const std::vector<Tensor> &inputs);

  /// Runs every micro-batch, and returns when all of this rank's transfers are
  /// complete. The inputs have been checked and sharded. A failure aborts the
  /// transport.
  void run(const std::vector<Tensor> &inputs, Trace *trace = nullptr);

  /// For each of the program's outputs, where later runs put this rank's part.
  void bindOutputs(std::span<const std::optional<Tensor>> outputs);
  /// This rank's part of one of its stage's outputs, valid until the next run.
  Tensor getOutput(size_t output) const;
  /// Of weights, inputs, outputs and everything between.
  size_t getPeakBytes() const { return services.meter.peakBytes; }
  Offloader &getOffloader() { return offloader; }
  /// Micro-batches finished in all runs. Any thread may ask.
  int64_t getProgress() const { return progress; }

  static int64_t countMicrobatches(const Manifest &manifest,
                                   const std::vector<Tensor> &inputs);

private:
  using Binding = Bindings::Binding;

  /// Returns false if it met control flow that depends on data.
  bool rehearseOnce(const std::vector<Tensor> &inputs,
                    Accelerator::Phase phase);
  void bindInputs(const std::vector<Tensor> &inputs);
  void runMicrobatches(const std::vector<Tensor> &inputs);
  void computeWave(int64_t first, int64_t end);
  Microbatch &getSlot(int64_t index) { return slots[index % slots.size()]; }

  RankServices services;
  Offloader offloader;
  const Manifest::Function &stage;
  BatonFunction body;
  BatonFunction prefetch = nullptr;
  BatonWave wave = nullptr;
  /// How many micro-batches take turns on this stage.
  int64_t chain;
  Bindings bindings;
  std::optional<Weights> weights;
  /// What the host's inputs count for in the memory.
  size_t inputBytes = 0;
  /// One wave computes while later ones receive and the last one sends.
  std::deque<Microbatch> slots;
  std::vector<Frame *> members;
  std::atomic<int64_t> progress = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_RANK_H
