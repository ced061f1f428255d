// NumPy's .npy format.

#ifndef BATON_RUNTIME_IO_NPY_H
#define BATON_RUNTIME_IO_NPY_H

#include "common/Tensor.h"

#include <filesystem>

namespace baton {

/// Reads versions 1 to 3, in either byte order and either element order.
Tensor readNpy(const std::filesystem::path &path);

/// What goes before the data of a tensor of this type, which is not bf16.
std::string makeNpyHeader(const TensorType &type);

} // namespace baton

#endif // BATON_RUNTIME_IO_NPY_H
