// Runs one stage of a program over its micro-batches.

#ifndef BATON_RUNTIME_CORE_RANK_H
#define BATON_RUNTIME_CORE_RANK_H

#include "core/Artefact.h"
#include "core/Frame.h"
#include "core/Safetensors.h"

namespace baton {

class Rank {
public:
  /// Loads and prepares the weights of this rank's stage, and no others.
  /// `params` may be null if the stage has no `baton.param`.
  /// `accelerator` is null if the artefact is for the host.
  Rank(const Artefact &artefact, Device &host, Accelerator *accelerator,
       Transport &transport, Checkpoint *params, Clock::duration timeout);

  /// Does ahead of time all that would block a GPU's run on inputs of these
  /// shapes. No rank may start to run before every rank has rehearsed.
  void rehearse(const std::vector<Tensor> &inputs);

  /// Runs every micro-batch, and returns when all of this rank's transfers are
  /// complete. The inputs have been checked. A failure aborts the transport.
  void run(const std::vector<Tensor> &inputs, Trace *trace = nullptr);

  /// One of this stage's outputs, valid until the next run.
  Tensor getOutput(size_t output) const;
  /// Of weights, inputs, outputs and everything between.
  size_t getPeakBytes() const;
  /// Micro-batches finished in all runs. Any thread may ask.
  int64_t getProgress() const { return progress; }

  static int64_t countMicrobatches(const Manifest &manifest,
                                   const std::vector<Tensor> &inputs);

private:
  /// One of the stage's arguments or results.
  struct Binding {
    /// For the whole batch.
    Tensor whole;
    /// Holds `whole` if this rank made it, or else a GPU's copy of it.
    Buffer storage{};
    /// The running micro-batch's sizes, and its rows if they lie apart.
    Shape sizes;
    Buffer gathered{};
  };

  Tensor loadWeight(const Manifest::Port &port);
  BatonTensor expose(Binding &binding);
  void prepare(const Manifest::Function &function, Binding &binding);
  void releaseWeightFiles();
  /// Returns false if it met control flow that depends on data.
  bool rehearseOnce(const std::vector<Tensor> &inputs,
                    Accelerator::Phase phase);
  void uploadRows(Frame &frame);
  void runMicrobatches(const std::vector<Tensor> &inputs);
  void compute(Frame &frame);
  std::byte *getRows(const Frame &frame, const Manifest::Port &port,
                     Binding &binding);
  void copyRows(const Frame &frame, const Manifest::Port &port,
                Binding &binding);
  std::byte *placeResult(Frame &frame, size_t index, const int64_t *sizes);

  const Artefact &artefact;
  RankServices services;
  const Manifest::Function &stage;
  Checkpoint *params;
  std::optional<Checkpoint> inlineWeights;
  BatonFunction body;
  BatonFunction prefetch = nullptr;
  std::vector<Binding> arguments;
  std::vector<Binding> results;
  std::vector<BatonTensor> tensors;
  /// One micro-batch computes while the next receives and the last sends.
  std::array<Frame, 3> frames;
  int64_t batch = 0;
  std::atomic<int64_t> progress = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_RANK_H
