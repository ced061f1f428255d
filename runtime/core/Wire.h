// What a channel of the C interface needs from the library under it.

#ifndef BATON_RUNTIME_CORE_WIRE_H
#define BATON_RUNTIME_CORE_WIRE_H

#include "core/Transport.h"

#include <functional>
#include <memory>
#include <vector>

namespace baton {

/// A tensor as runs of contiguous bytes.
struct Runs {
  /// Calls `visit` with the offset of each point of the first `dims` of
  /// `outer`.
  void forEach(const std::function<void(ptrdiff_t)> &visit, size_t dims) const;

  std::byte *data = nullptr;
  size_t runBytes = 0;
  size_t bytes = 0;
  /// The sizes, and the strides in bytes, of the dimensions around a run.
  std::vector<std::pair<int64_t, ptrdiff_t>> outer;
};

class Wire {
public:
  class Flight {
  public:
    virtual ~Flight() = default;
    /// Returns whether it is complete. Throws if it has failed.
    virtual bool poll() = 0;
  };

  virtual ~Wire() = default;

  /// To the next rank, or from the previous one into a dense tensor.
  virtual std::unique_ptr<Flight> post(bool sends, const Runs &tensor,
                                       void *stream) = 0;
  /// Lets go of the flights that are not complete.
  virtual void abandon() noexcept = 0;
};

std::unique_ptr<Wire> makeHostWire(std::unique_ptr<Transport> transport);

} // namespace baton

/// In the NCCL plugin, for an ncclComm_t.
extern "C" baton::Wire *batonCreateNcclWire(void *communicator,
                                            baton::Clock::duration timeout);
/// In the MPI plugin, for a pointer to an MPI_Comm.
extern "C" baton::Transport *
batonAdoptMpiCommunicator(const void *communicator);

#endif // BATON_RUNTIME_CORE_WIRE_H
