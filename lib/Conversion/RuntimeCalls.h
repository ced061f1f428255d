// Lowers the ops that need the runtime to calls of its services.

#ifndef BATON_LIB_CONVERSION_RUNTIMECALLS_H
#define BATON_LIB_CONVERSION_RUNTIMECALLS_H

#include "Manifest.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"

namespace mlir::baton {

/// Transfers must name their peers as `stage N`.
void populateRuntimeCallPatterns(const LLVMTypeConverter &converter,
                                 Manifest &manifest,
                                 RewritePatternSet &patterns);

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_RUNTIMECALLS_H
