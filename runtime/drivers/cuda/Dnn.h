// Attention and convolutions through cuDNN, where that is installed.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_DNN_H
#define BATON_RUNTIME_DRIVERS_CUDA_DNN_H

#include "drivers/cuda/DnnLibrary.h"
#include "drivers/cuda/Driver.h"
#include "hal/Plugins.h"

#include <map>

namespace baton::cuda {

/// All on one stream, since they share a workspace.
class Dnn {
public:
  Dnn(Context &context, CUstream stream, const AcceleratorSetup &setup);

  /// Whether cuDNN takes the work, which it then does for good. If it
  /// `mayBlock`, it may plan the work and run it once, so the stream must not
  /// be capturing.
  bool prepare(const BatonAttention &work, bool mayBlock);
  bool prepare(const BatonConvolution &work, bool mayBlock);
  /// Only for work that it has taken.
  void run(const BatonAttention &work) const;
  void run(const BatonConvolution &work) const;

private:
  /// The work's words, with alignments for addresses.
  using Key = std::array<int64_t, sizeof(BatonAttention) / sizeof(int64_t) + 1>;

  struct Entry {
    /// Null if cuDNN has refused.
    std::shared_ptr<DnnPlan> plan;
    /// Graphs hold its address, so a plan keeps the one that it began with.
    std::shared_ptr<std::byte> workspace;
  };

  template <typename Work>
  static Key getKey(Work work);
  template <typename Work>
  bool prepareAny(Work work, bool mayBlock);
  template <typename Work>
  void runAny(Work work) const;
  /// Counts a new plan, unless there have been too many of its kind.
  bool admit(const BatonAttention &work);
  bool admit(const BatonConvolution &work);
  bool open();
  bool reserve(size_t bytes);

  Context &context;
  CUstream stream;
  std::filesystem::path plugin;
  bool tf32;
  bool isMissing = false;
  std::shared_ptr<DnnLibrary> library;
  std::shared_ptr<std::byte> workspace;
  size_t workspaceBytes = 0;
  /// How many more may be planned. No plan is ever dropped, since a graph may
  /// still launch its code.
  int convolutionsLeft = 1024;
  /// Each takes most of a second to compile.
  int attentionsLeft = 32;
  /// With one query, the keys' length is apt to be new at each step.
  int decodesLeft = 8;
  std::map<Key, Entry> entries;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_DNN_H
