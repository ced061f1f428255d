// Waits for something that can only be polled.

#ifndef BATON_RUNTIME_HAL_POLLING_H
#define BATON_RUNTIME_HAL_POLLING_H

#include "hal/Transport.h"

#include <thread>

namespace baton {

/// Returns false if the deadline comes before `done` is true. A long wait
/// sleeps between polls.
template <typename Done>
bool pollUntil(Clock::time_point deadline, Done done) {
  using namespace std::chrono_literals;
  for (Clock::time_point start = Clock::now(); !done();) {
    Clock::time_point now = Clock::now();
    if (now > deadline)
      return false;
    if (now - start > 20ms)
      std::this_thread::sleep_for(50us);
    else
      std::this_thread::yield();
  }
  return true;
}

} // namespace baton

#endif // BATON_RUNTIME_HAL_POLLING_H
