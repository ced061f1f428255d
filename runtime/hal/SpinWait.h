// Waits briefly without sleeping.

#ifndef BATON_RUNTIME_HAL_SPINWAIT_H
#define BATON_RUNTIME_HAL_SPINWAIT_H

#include <chrono>
#include <thread>

namespace baton {

/// Polls for about as long as a few sleeps and wake-ups would cost, and says
/// whether `ready` came true. It yields the core meanwhile, because the thread
/// that it waits for may need it.
template <typename Ready>
bool spinUntil(Ready ready) {
  if (ready())
    return true;
  auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
  while (!ready()) {
    if (std::chrono::steady_clock::now() > end)
      return false;
    std::this_thread::yield();
  }
  return true;
}

} // namespace baton

#endif // BATON_RUNTIME_HAL_SPINWAIT_H
