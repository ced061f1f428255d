// Connects ranks whose tensors are on GPUs.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_LINKTRANSPORT_H
#define BATON_RUNTIME_DRIVERS_CUDA_LINKTRANSPORT_H

#include "drivers/cuda/CudaDevice.h"

namespace baton::cuda {

/// Makes a link for each of the program's edges: through NCCL if every rank has
/// a GPU of its own, and else by copies. Control messages stay with `host`.
std::unique_ptr<Transport> connectLinks(CudaDevice &device, Transport &host);

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_LINKTRANSPORT_H
