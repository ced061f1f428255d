// One micro-batch's rows of a stage's arguments and results.

#ifndef BATON_RUNTIME_CORE_MICROBATCH_H
#define BATON_RUNTIME_CORE_MICROBATCH_H

#include "core/Frame.h"

namespace baton {

/// A stage's arguments and results, for the whole batch.
struct Bindings {
  struct Binding {
    Tensor whole;
    /// Holds `whole` if this rank made it, or else a GPU's copy of it.
    Buffer storage{};
    /// For an argument without the batch: what compute is given.
    BatonTensor view{};
    /// For a result: the caller's memory for it, if any.
    std::optional<Tensor> target{};
    /// For a result: whether this run has decided its shape.
    bool isPlaced = false;

    /// Makes `whole` visible to compute.
    void expose(RankServices &rank) {
      std::byte *data = whole.data.get();
      view = {whole.gpu
                  ? data
                  : rank.makeVisible(data, whole.type.getBytes(), storage),
              whole.type.shape.data()};
    }
  };

  const Manifest::Function &stage;
  std::vector<Binding> arguments{stage.arguments.size()};
  std::vector<Binding> results{stage.results.size()};
  std::vector<const int64_t *> inputSizes{};
  int64_t batch = 0;
};

/// A tensor in a buffer that someone else owns.
Tensor borrow(TensorType type, const Buffer &buffer);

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
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_MICROBATCH_H
