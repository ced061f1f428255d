// Converts between the runtime's tensors and DLPack's.

#ifndef BATON_RUNTIME_CORE_DLPACK_H
#define BATON_RUNTIME_CORE_DLPACK_H

#include "baton/runtime/external.h"
#include "core/Tensor.h"

namespace baton {

inline DLDevice toDevice(std::optional<int> gpu) {
  return {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)};
}

/// Points into `sizes`.
DLTensor describeForDlpack(void *data, std::optional<int> gpu,
                           ElementType element, size_t rank,
                           const int64_t *sizes);

/// Borrows the data. Errors start with `name`.
Tensor borrowFromDlpack(const DLTensor &tensor, ElementType element,
                        const std::string &name);

} // namespace baton

#endif // BATON_RUNTIME_CORE_DLPACK_H
