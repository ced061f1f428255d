// Compiles a file to an artefact.

#ifndef BATON_DRIVER_COMPILE_H
#define BATON_DRIVER_COMPILE_H

#include "baton/Driver/Pipeline.h"
#include "baton/PassCache/PassCache.h"

namespace mlir::baton {

/// Compiles `source`, or standard input for "-", into the directory `artefact`.
/// Unless `report` is empty, writes a JSON report there. Prints diagnostics
/// and, on a terminal, progress to standard error. A failure leaves no file
/// changed.
LogicalResult compileFile(StringRef source, StringRef artefact,
                          StringRef report, const CompileOptions &options,
                          PassCache &cache);

} // namespace mlir::baton

#endif // BATON_DRIVER_COMPILE_H
