// Attention and convolutions as the graphs that cuDNN has kernels for.

#ifndef BATON_RUNTIME_DRIVERS_CUDNN_GRAPHS_H
#define BATON_RUNTIME_DRIVERS_CUDNN_GRAPHS_H

#include "baton/runtime/abi.h"
#include "drivers/cudnn/Descriptor.h"

namespace baton::cudnn {

/// The tensors that it takes count from 1: the operands, and then the scalars.
struct Graph {
  Descriptor operations{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
  /// How many DnnOperands it takes.
  size_t operands = 0;
  /// These are passed from the host's memory.
  std::vector<float> scalars;
};

/// Without a GPU, `handle` is null.
Graph describe(const BatonAttention &work, cudnnHandle_t handle);
Graph describe(const BatonConvolution &work, cudnnHandle_t handle);

} // namespace baton::cudnn

#endif // BATON_RUNTIME_DRIVERS_CUDNN_GRAPHS_H
