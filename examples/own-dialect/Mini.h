// Mini's dialect and its code generator.

#ifndef MINI_MINI_H
#define MINI_MINI_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "MiniDialect.h.inc"
#define GET_OP_CLASSES
#include "MiniOps.h.inc"

namespace mini {

/// Writes C that launches the ops of `block` on `stream`. `name` gives the
/// expression of a value's DLTensor.
mlir::LogicalResult emitC(mlir::Block &block,
                          llvm::function_ref<std::string(mlir::Value)> name,
                          llvm::raw_ostream &os);

/// Compiles such C, together with the kernels, to a shared library.
mlir::LogicalResult compileC(llvm::StringRef text, bool forGpu,
                             llvm::StringRef library);

} // namespace mini

#endif // MINI_MINI_H
