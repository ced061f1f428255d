// Loads the devices and transports that need libraries of their own.

#ifndef BATON_RUNTIME_HAL_PLUGINS_H
#define BATON_RUNTIME_HAL_PLUGINS_H

#include "hal/Accelerator.h"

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
  /// Both outlive the accelerator.
  const Manifest &manifest;
  const std::string &ptx;
  int rank;
  /// Among the ranks on this host. It picks the GPU.
  int localRank;
  Clock::duration timeout;
  std::filesystem::path pluginDirectory;
  /// Stands in for the driver's allocator, unless it is null.
  Allocator *memory = nullptr;
  /// More than 1 if the caller has asked for a GPU by its number.
  int leastGpus = 1;
};

/// Opens a GPU for the calling thread, and loads the artefact's kernels.
std::unique_ptr<Accelerator> loadCudaDevice(const AcceleratorSetup &setup);

/// Makes a context current on the calling thread, and returns the one that was.
using ContextSwap = void *(*)(void *);
ContextSwap loadCudaContextSwap(const std::filesystem::path &directory);

/// Opening and using a device change the calling thread's CUDA context. This
/// gives it back at the end of a scope, unless `swap` is null.
class KeptContext {
public:
  explicit KeptContext(ContextSwap swap) : swap(swap) {
    if (swap)
      swap(context = swap(nullptr));
  }
  KeptContext(const KeptContext &) = delete;
  KeptContext &operator=(const KeptContext &) = delete;
  ~KeptContext() {
    if (swap)
      swap(context);
  }

private:
  ContextSwap swap;
  void *context = nullptr;
};

} // namespace baton

extern "C" baton::Transport *batonCreateMpiTransport();
/// A new connection between all processes, for one that outlives many. MPI is
/// initialised if need be, and finalised if the process then ends well.
extern "C" baton::Transport *batonJoinMpiWorld();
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

#endif // BATON_RUNTIME_HAL_PLUGINS_H
