// A stack that a thread can leave and come back to.

#ifndef BATON_RUNTIME_EXEC_FIBER_H
#define BATON_RUNTIME_EXEC_FIBER_H

#include <array>
#include <cstddef>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace baton {

/// Not Boost.Context's, so that the runtime builds from CMake and a compiler
/// alone, and switches the same way under the sanitizers.
class Fiber {
public:
  /// Stands for whatever stack its thread is on when it switches away.
  Fiber() = default;
  explicit Fiber(size_t stackBytes);
  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;
  ~Fiber();

  /// The next switch to this calls `function`, which ends with a final switch.
  void reset(void (*function)(void *), void *argument);
  /// This must be the running fiber. Unless `isFinal`, the call returns when
  /// another switches back.
  void switchTo(Fiber &next, bool isFinal = false);

private:
  static void enter();
  void arrive();

  std::byte *mapping = nullptr;
  const void *stack = nullptr;
  size_t stackBytes = 0;
  void (*entry)(void *) = nullptr;
  void *entryArgument = nullptr;
#ifdef __x86_64__
  void *stackPointer = nullptr;
#else
  ucontext_t context{};
#endif
  /// The exceptions that it is throwing or handling, as the C++ ABI keeps them.
  std::array<void *, 2> exceptions{};
  /// For the sanitizers.
  Fiber *previous = nullptr;
  [[maybe_unused]] void *sanitizerState = nullptr;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_FIBER_H
