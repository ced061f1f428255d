// Loads the devices and transports that need libraries of their own.

#ifndef BATON_RUNTIME_CORE_PLUGINS_H
#define BATON_RUNTIME_CORE_PLUGINS_H

#include "core/Accelerator.h"
#include "core/Artefact.h"

#include <filesystem>
#include <memory>

namespace baton {

/// The address of `symbol` in the library at `path`, which provides `what`.
void *loadPlugin(const std::filesystem::path &path, const char *symbol,
                 std::string_view what, std::string_view remedy);

/// Whether this process is one of those that an MPI launcher started.
bool isLaunchedByMpi();

/// Initialises MPI through the plugin in `directory`. Destroying the transport
/// finalises MPI, or after an abort ends every process with status 3.
std::unique_ptr<Transport>
loadMpiTransport(const std::filesystem::path &directory);

struct AcceleratorSetup {
  /// Outlives the accelerator.
  const Artefact &artefact;
  int rank;
  /// Among the ranks on this host. It picks the GPU.
  int localRank;
  Clock::duration timeout;
  std::filesystem::path pluginDirectory;
};

/// Opens a GPU for the calling thread, and loads the artefact's kernels.
std::unique_ptr<Accelerator> loadCudaDevice(const AcceleratorSetup &setup);

} // namespace baton

extern "C" baton::Transport *batonCreateMpiTransport();
extern "C" baton::Accelerator *
batonCreateCudaDevice(const baton::AcceleratorSetup &setup);

#endif // BATON_RUNTIME_CORE_PLUGINS_H
