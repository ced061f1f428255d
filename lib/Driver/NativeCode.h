// Takes a module in the LLVM dialect to a shared library.

#ifndef BATON_LIB_DRIVER_NATIVECODE_H
#define BATON_LIB_DRIVER_NATIVECODE_H

#include "baton/Analysis/HostTarget.h"
#include "baton/PassCache/PassCache.h"
#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir::baton {

/// Runs LLVM's optimisations, as suits the machine.
void optimise(llvm::Module &module, llvm::TargetMachine &machine);

/// Gives the library's bytes. It may make `folder`, and then removes it.
FailureOr<std::string> emitLibrary(ModuleOp module, StringRef cpu,
                                   StringRef folder, PassCache &cache);

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_NATIVECODE_H
