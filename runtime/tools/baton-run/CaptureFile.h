// Brings every rank's captures into one safetensors file.

#ifndef BATON_RUNTIME_TOOLS_CAPTUREFILE_H
#define BATON_RUNTIME_TOOLS_CAPTUREFILE_H

#include "common/OutputFiles.h"
#include "exec/Captures.h"
#include "hal/Transport.h"

namespace baton {

/// Every rank calls this, and rank 0 adds the file to `files`.
void writeCaptures(const Captures &captures, Transport &transport,
                   const std::filesystem::path &path, OutputFiles &files);

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_CAPTUREFILE_H
