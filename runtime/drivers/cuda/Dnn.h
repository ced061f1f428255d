// Attention and convolutions through cuDNN, where that is installed.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_DNN_H
#define BATON_RUNTIME_DRIVERS_CUDA_DNN_H

#include "drivers/cuda/Driver.h"
#include "hal/Plugins.h"

namespace baton::cuda {

/// All on one stream, since they share a workspace.
class Dnn {
public:
  Dnn(Context &, CUstream, const AcceleratorSetup &) {}

  /// Whether cuDNN takes the work, which it then does for good. If it
  /// `mayBlock`, it may plan the work and run it once, so the stream must not
  /// be capturing.
  bool prepare(const BatonAttention &, bool /*mayBlock*/) { return false; }
  bool prepare(const BatonConvolution &, bool /*mayBlock*/) { return false; }
  /// Only for work that it has taken.
  void run(const BatonAttention &) {}
  void run(const BatonConvolution &) {}
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_DNN_H
