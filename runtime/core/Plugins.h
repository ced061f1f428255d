// Loads the transports that need libraries of their own.

#ifndef BATON_RUNTIME_CORE_PLUGINS_H
#define BATON_RUNTIME_CORE_PLUGINS_H

#include "core/Transport.h"

#include <filesystem>
#include <memory>

namespace baton {

/// Whether this process is one of those that an MPI launcher started.
bool isLaunchedByMpi();

/// Initialises MPI through the plugin in `directory`. Destroying the transport
/// finalises MPI, or after an abort ends every process with status 3.
std::unique_ptr<Transport>
loadMpiTransport(const std::filesystem::path &directory);

} // namespace baton

extern "C" baton::Transport *batonCreateMpiTransport();

#endif // BATON_RUNTIME_CORE_PLUGINS_H
