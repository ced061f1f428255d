// NumPy's .npy format.

#ifndef BATON_RUNTIME_IO_NPY_H
#define BATON_RUNTIME_IO_NPY_H

#include "common/Tensor.h"

#include <filesystem>

namespace baton {

/// Reads versions 1 to 3, in either byte order and either element order. A
/// complex array gets a last dimension of 2.
Tensor readNpy(const std::filesystem::path &path, bool takesComplex = false);

/// What goes before the data of a tensor of this type, which NumPy must have.
std::string makeNpyHeader(const TensorType &type, bool isComplex = false);

} // namespace baton

#endif // BATON_RUNTIME_IO_NPY_H
