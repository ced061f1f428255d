// Chooses among the engines that cuDNN offers for a graph.

#ifndef BATON_RUNTIME_DRIVERS_CUDNN_ENGINES_H
#define BATON_RUNTIME_DRIVERS_CUDNN_ENGINES_H

#include "drivers/cudnn/Descriptor.h"

namespace baton::cudnn {

/// The configurations that are exact enough and fit the workspace, the fastest
/// first. Tensor cores round f32 to TF32. `device` describes a GPU that is not
/// there, or is null.
std::vector<Descriptor> listEngines(const Descriptor &operations,
                                    bool allowsTensorCores,
                                    const Descriptor *device = nullptr);

} // namespace baton::cudnn

#endif // BATON_RUNTIME_DRIVERS_CUDNN_ENGINES_H
