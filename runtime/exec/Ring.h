// Runs functions in turns on one thread.

#ifndef BATON_RUNTIME_EXEC_RING_H
#define BATON_RUNTIME_EXEC_RING_H

#include "exec/Fiber.h"

#include <cstdint>
#include <deque>
#include <exception>
#include <functional>

namespace baton {

class Ring {
public:
  /// Only the part of a stack that is used takes memory.
  static constexpr size_t kStackBytes = size_t{8} << 20;

  explicit Ring(size_t stackBytes = kStackBytes) : stackBytes(stackBytes) {}

  /// Calls `body` with each index up to `count`, starting with 0. A member that
  /// returns or throws leaves the ring, and the others go on. The first
  /// exception is thrown again at the end.
  void run(size_t count, const std::function<void(size_t)> &body);

  /// Hands control to the next member. Outside a run it does nothing.
  void yield();
  /// Yields until every member has called this or left. They resume in order.
  void regroup();

private:
  enum class State : uint8_t { Ready, Regrouping, Gone };
  struct Member {
    explicit Member(size_t stackBytes) : fiber(stackBytes) {}
    Fiber fiber;
    State state = State::Gone;
  };

  static void runMember(void *ring);
  void passOn();

  size_t stackBytes;
  Fiber caller;
  std::deque<Member> members;
  /// Zero outside a run.
  size_t size = 0;
  size_t current = 0;
  const std::function<void(size_t)> *function = nullptr;
  std::exception_ptr failure;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_RING_H
