// How ranks coordinate, on any transport's control channel.

#ifndef BATON_RUNTIME_HAL_COLLECTIVES_H
#define BATON_RUNTIME_HAL_COLLECTIVES_H

#include "hal/Transport.h"

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace baton {

constexpr Clock::duration kNoTimeout = std::chrono::hours(24 * 365 * 100);

/// Every call blocks until it is complete.
class Collectives {
public:
  explicit Collectives(Transport &transport,
                       Clock::duration timeout = kNoTimeout)
      : transport(transport), timeout(timeout) {}

  void send(int peer, std::string_view text);
  std::string receive(int peer);

  /// Each rank's text on rank 0, and nothing on the others.
  std::vector<std::string> gather(std::string_view text);
  /// Rank 0's text.
  std::string broadcast(std::string_view text);
  /// Gives all ranks the bytes of `root`. It allocates nothing.
  void broadcast(int root, std::span<std::byte> bytes);

  /// Whether all ranks have the same `word`. It allocates nothing.
  bool areEqual(uint64_t word);

  /// Runs `step` on each rank. If it throws on any, rank 0 throws the first
  /// such error and the others a PeerFailed with the same message. No transfer
  /// is left in flight.
  void together(const std::function<void()> &step);
  /// Throws as `together` does if any rank's `plan` is not rank 0's.
  void agreeOn(const std::string &plan, const std::string &model);

private:
  void exchange(bool sends, int peer, void *data, size_t bytes);

  Transport &transport;
  Clock::duration timeout;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_COLLECTIVES_H
