// The steps of the lowering that the host's code and GPU kernels share.

#ifndef BATON_LIB_CONVERSION_SCALARLOWERING_H
#define BATON_LIB_CONVERSION_SCALARLOWERING_H

#include "Manifest.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::baton {

/// Calls the C library for the math that LLVM has no intrinsic for, and for
/// the ops that `also` accepts.
LogicalResult
lowerToLibraryCalls(ModuleOp module,
                    function_ref<bool(Operation *)> also = nullptr);

/// Applies `patterns` and upstream's to functions that return a status. A
/// failed `cf.assert` returns the number of a new site in `manifest`.
LogicalResult lowerToLLVM(ModuleOp module, const LLVMTypeConverter &converter,
                          RewritePatternSet patterns, Manifest &manifest);

/// Bufferization never gives a kernel two buffers that overlap.
void markPointersNoAlias(LLVM::LLVMFuncOp function);

/// Has LLVM inline `bodies` into their entry points, and drop what is unused.
void annotateKernelBodies(ModuleOp module, const DenseSet<StringAttr> &bodies);

/// A failed check returns its site to the runtime, where upstream would abort.
void lowerAsserts(ModuleOp module, Manifest &manifest);

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_SCALARLOWERING_H
