// Compiles a program to an artefact.

#ifndef BATON_DRIVER_COMPILE_H
#define BATON_DRIVER_COMPILE_H

#include "baton/Driver/Pipeline.h"
#include "baton/PassCache/PassCache.h"

namespace mlir::baton {

/// What a compile decides and tells, beside the artefact.
struct PlanningOptions {
  /// Each overrides its compile option.
  bool choosesMicrobatches = false;
  bool choosesChain = false;
  bool choosesPrefetch = false;
  /// The file that describes the machine; empty for this one.
  std::string profile;
  /// Where this machine's profile is kept, and whether it may be written.
  std::string profileDirectory;
  bool storesProfile = false;
  /// Files to write, unless they are empty.
  std::string report;
  std::string timeline;
  bool reportsPrediction = true;
  /// Unless this is 0, the stages and the width that are not given are chosen
  /// to make so many ranks.
  unsigned ranks = 0;
  /// Whether a program that Baton splits over a stage's ranks gets a longer
  /// chain.
  bool lengthensChain = false;
};

/// Compiles `source`, or standard input for "-", into the directory `artefact`.
/// Prints diagnostics and, on a terminal, progress to standard error, and a
/// plan that it was asked for to standard output. A failure leaves no file
/// changed.
LogicalResult compileFile(StringRef source, StringRef artefact,
                          const CompileOptions &options,
                          const PlanningOptions &planning, PassCache &cache);

/// The same for a module, which stays as it is. Its context gets the dialects
/// that Baton needs and the diagnostics, and nothing is printed.
LogicalResult compileModule(ModuleOp module, StringRef artefact,
                            const CompileOptions &options,
                            const PlanningOptions &planning, PassCache &cache);

} // namespace mlir::baton

#endif // BATON_DRIVER_COMPILE_H
