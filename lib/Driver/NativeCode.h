// Takes a module in the LLVM dialect to a shared library.

#ifndef BATON_LIB_DRIVER_NATIVECODE_H
#define BATON_LIB_DRIVER_NATIVECODE_H

#include "baton/Codegen/HostTarget.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::baton {

void optimise(llvm::Module &module, llvm::TargetMachine &machine);

/// The optimised object file.
FailureOr<SmallVector<char, 0>> emitObject(ModuleOp module,
                                           const HostTarget &target);

/// Links with the system's C compiler, which knows where its libraries are.
LogicalResult linkSharedLibrary(StringRef object, StringRef library,
                                Location loc);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_NATIVECODE_H
