// What the runtime needs from the thing that connects ranks.

#ifndef BATON_RUNTIME_HAL_TRANSPORT_H
#define BATON_RUNTIME_HAL_TRANSPORT_H

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace baton {

using Clock = std::chrono::steady_clock;

/// The runtime's own messages can never be taken for the program's.
enum class Channel : uint8_t { Program, Control, Collective, SecondStep };

/// A point in a device's queued work.
class Event {
public:
  virtual ~Event() = default;
  virtual bool isComplete() const = 0;
};
/// Null stands for a point that has passed.
using Fence = std::shared_ptr<const Event>;

/// One end of a message. It and its data stay where they are until it is
/// complete or the transport has been aborted.
struct Transfer {
  int peer = 0;
  Channel channel = Channel::Program;
  std::byte *data = nullptr;
  size_t bytes = 0;
  /// For the trace.
  int64_t microbatch = 0;
  /// Lets a GPU's transport call it complete once both ends are posted, and
  /// give the point at which the data will have moved as `queuedEnd`.
  bool mayBeQueued = false;

  /// Set by the transport before `complete`. A receive whose send has another
  /// size is complete but not `matched`.
  bool matched = true;
  /// What was sent to such a receive.
  size_t sentBytes = 0;
  Clock::time_point completedAt;
  Fence queuedEnd;
  std::atomic<bool> complete = false;
};

/// One rank's connection to the others, which one thread at a time calls.
///
/// On each directed edge and channel, the k-th send matches the k-th receive.
/// A send is complete only once its receive has been posted. Transfers
/// progress while the rank computes.
class Transport {
public:
  virtual ~Transport() = default;

  virtual std::string_view getName() const = 0;
  virtual int getRank() const = 0;
  virtual int getSize() const = 0;
  /// Whether all ranks share an address space.
  virtual bool isOneProcess() const { return false; }
  /// Whether threads other than its maker may call it, and `abort` at any time.
  virtual bool admitsOtherThreads() const { return true; }

  virtual void send(Transfer &transfer) = 0;
  virtual void receive(Transfer &transfer) = 0;
  /// Moves transfers along without blocking. Throws as `wait` does.
  virtual void poll() = 0;
  /// Returns false if the deadline comes first. Throws PeerFailed if the
  /// transport has been aborted.
  virtual bool wait(Transfer &transfer, Clock::time_point deadline) = 0;
  /// From now on, a wait throws if its peer gives no sign of life for `limit`,
  /// however far off its deadline is. Threads cannot stop one at a time.
  virtual void watchPeers([[maybe_unused]] Clock::duration limit) {}
  /// Lets go of this rank's transfers, and ends the run on every rank.
  virtual void abort() noexcept = 0;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_TRANSPORT_H
