// Describes a matrix of windows, so that it can be read where it lies.

#ifndef BATON_LIB_KERNELS_WINDOWS_H
#define BATON_LIB_KERNELS_WINDOWS_H

#include "LoopSpace.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// `rows` and `depth` are the loops of `space` that make up the matrix. Null
/// unless an element's position in its tensor is linear in them.
WindowsAttr findWindows(const LoopSpace &space, const Access &access,
                        ArrayRef<unsigned> rows, ArrayRef<unsigned> depth);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WINDOWS_H
