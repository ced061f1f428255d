// The main function of an mlir-opt that has the pass cache's flags.

#ifndef BATON_PASSCACHE_OPTMAIN_H
#define BATON_PASSCACHE_OPTMAIN_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::baton {

/// Stands in for MlirOptMain. For `transparentPipelines`, see PassIds.
LogicalResult cachingOptMain(int argc, char **argv, StringRef toolName,
                             DialectRegistry &registry,
                             ArrayRef<StringRef> transparentPipelines = {});

/// Registers `baton-cached`, which runs a pipeline through the cache in a tool
/// that has no such flags.
void registerCachedPass();

} // namespace mlir::baton

#endif // BATON_PASSCACHE_OPTMAIN_H
