// Takes a module of kernels in the LLVM and NVVM dialects to PTX.

#ifndef BATON_LIB_DRIVER_PTX_H
#define BATON_LIB_DRIVER_PTX_H

#include "baton/PassCache/PassCache.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

/// The PTX has the lowest version that `arch` allows, since a driver refuses
/// any that is newer than itself. The CUDA toolkit is needed only for kernels
/// that call its libdevice.
FailureOr<std::string> emitPtx(ModuleOp kernels, StringRef arch,
                               PassCache &cache);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_PTX_H
