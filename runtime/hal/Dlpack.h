// Converts between the runtime's tensors and DLPack's.

#ifndef BATON_RUNTIME_HAL_DLPACK_H
#define BATON_RUNTIME_HAL_DLPACK_H

#include "baton/runtime/external.h"
#include "common/Tensor.h"

namespace baton {

inline DLDevice toDevice(std::optional<int> gpu) {
  return {gpu ? kDLCUDA : kDLCPU, gpu.value_or(0)};
}

/// Points into `sizes`.
DLTensor describeForDlpack(void *data, std::optional<int> gpu,
                           ElementType element, size_t rank,
                           const int64_t *sizes);

/// Makes `borrowed` a view of the data. Errors name the `role` and the `index`.
void borrowFromDlpack(const DLTensor &tensor, ElementType element,
                      std::string_view role, size_t index, Tensor &borrowed);

} // namespace baton

#endif // BATON_RUNTIME_HAL_DLPACK_H
