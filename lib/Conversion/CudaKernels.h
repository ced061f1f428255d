// Lowers the module of GPU kernels to the LLVM and NVVM dialects.

#ifndef BATON_LIB_CONVERSION_CUDAKERNELS_H
#define BATON_LIB_CONVERSION_CUDAKERNELS_H

#include "Manifest.h"

namespace mlir::baton {

/// The kernels' loops are branches by now. A kernel's first parameter becomes
/// the word to which a failed check writes its status.
LogicalResult lowerCudaKernels(ModuleOp kernels, Manifest &manifest);

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_CUDAKERNELS_H
