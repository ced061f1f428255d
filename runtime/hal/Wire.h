// What a channel of the C interface needs from the library under it.

#ifndef BATON_RUNTIME_HAL_WIRE_H
#define BATON_RUNTIME_HAL_WIRE_H

#include "hal/Runs.h"
#include "hal/Transport.h"

#include <memory>

namespace baton {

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
#endif // BATON_RUNTIME_HAL_WIRE_H
