// Keeps a run's files apart from those that are not its own.

#ifndef BATON_RUNTIME_TOOLS_OUTPUTPATHS_H
#define BATON_RUNTIME_TOOLS_OUTPUTPATHS_H

#include "Options.h"

#include <filesystem>

namespace baton {

std::filesystem::path getOutputPath(const Options &options, size_t batch,
                                    size_t output);

/// Throws if a file that the run would write is one that it reads, or writes
/// twice.
void checkOutputPaths(const Options &options, size_t batches, size_t outputs);

/// Names the files in --output that look like results, but are not this run's.
/// They may be the user's, so they stay.
void warnOfOtherOutputs(const Options &options, size_t batches, size_t outputs);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_OUTPUTPATHS_H
