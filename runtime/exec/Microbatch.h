// One micro-batch's rows of a stage's arguments and results.

#ifndef BATON_RUNTIME_EXEC_MICROBATCH_H
#define BATON_RUNTIME_EXEC_MICROBATCH_H

#include "exec/Frame.h"

namespace baton {

/// One of a stage's arguments, for the whole batch.
struct Argument {
  Tensor whole;
  /// Holds `whole` if this rank made it, or else a GPU's copy of it.
  Buffer storage{};
  /// What compute is given, unless it has the batch.
  BatonTensor view{};

  /// Makes `whole` visible to compute.
  void expose(RankServices &rank) {
    std::byte *data = whole.data.get();
    view = {whole.gpu ? data
                      : rank.makeVisible(data, whole.type.getBytes(), storage),
            whole.type.shape.data()};
  }
};

/// One of a stage's results, for the whole batch.
struct Result {
  Tensor whole;
  /// The caller's memory for it, or null.
  const Tensor *target = nullptr;
  /// One of these holds `whole` otherwise.
  Buffer storage{}, storageOnGpu{};
  bool staysOnGpu = false;
  /// Whether this run has decided its shape.
  bool isPlaced = false;
};

/// What the micro-batches of the current run work on.
struct Bindings {
  const Manifest::Function &stage;
  std::vector<Argument> arguments{stage.arguments.size()};
  std::span<Result> results{};
  /// Gives those their storage.
  BufferPool *resultPool = nullptr;
  std::vector<const int64_t *> inputSizes{};
  int64_t batch = 0;
};

/// Reused for one micro-batch after another.
class Microbatch {
public:
  Microbatch(RankServices &rank, Bindings &bindings, size_t member);

  /// Takes on micro-batch `index` of `count`, and starts its uploads.
  void start(int64_t index, int64_t count);
  /// Readies the frame for a call of the stage.
  void bind();
  /// Follows that call, and puts the results in their places.
  void collect();

  Frame &getFrame() { return frame; }

private:
  struct Rows {
    Shape sizes;
    /// Holds them if they lie apart in the whole tensor.
    std::byte *gathered = nullptr;
    /// Owns that, if it is on the host.
    Buffer storage{};
  };

  std::byte *getRows(const Manifest::Port &port, const Tensor &whole,
                     Rows &rows);
  void copyRows(const Manifest::Port &port, const Tensor &whole, Rows &rows);
  std::byte *placeResult(size_t index, const int64_t *sizes);

  RankServices &rank;
  Bindings &bindings;
  Frame frame;
  std::vector<Rows> arguments, results;
  std::vector<BatonTensor> tensors;
  /// That of the result that is being placed.
  TensorType type;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_MICROBATCH_H
