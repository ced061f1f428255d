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
  /// Stands in for the driver's allocator, unless it is null.
  Allocator *memory = nullptr;
};

/// Opens a GPU for the calling thread, and loads the artefact's kernels.
std::unique_ptr<Accelerator> loadCudaDevice(const AcceleratorSetup &setup);

/// Keeps the calling thread's CUDA context, which opening and using a device
/// change, and makes it current again when the result is destroyed.
std::shared_ptr<void> saveCudaContext(const std::filesystem::path &directory);

} // namespace baton

extern "C" baton::Transport *batonCreateMpiTransport();
/// Takes a pointer to an MPI_Comm. With `sharesFailure`, an abort reaches the
/// other ranks.
extern "C" baton::Transport *batonAdoptMpiCommunicator(const void *communicator,
                                                       bool sharesFailure);
/// A word whose first bytes are that MPI_Comm.
extern "C" uint64_t batonCopyMpiCommunicator(const void *communicator);
/// Takes an ncclComm_t, and carries only control messages.
extern "C" baton::Transport *
batonAdoptNcclCommunicator(void *communicator, baton::Clock::duration timeout);
extern "C" baton::Accelerator *
batonCreateCudaDevice(const baton::AcceleratorSetup &setup);
/// Makes `context` current, and returns the one that was.
extern "C" void *batonSwapCudaContext(void *context);

#endif // BATON_RUNTIME_CORE_PLUGINS_H
