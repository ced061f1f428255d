// Ends a tool cleanly when it is interrupted, or stuck where nothing can wake
// it.

#ifndef BATON_RUNTIME_COMMON_INTERRUPTS_H
#define BATON_RUNTIME_COMMON_INTERRUPTS_H

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace baton {

/// From now on SIGINT, SIGTERM and SIGHUP run the cleanups, and then end the
/// process after `delay`. Unless `tool` is empty they say so. Only a main
/// function calls this, before it starts any thread.
void handleInterrupts(std::string tool, std::chrono::milliseconds delay = {});

/// From now on an interrupt ends the process silently, with `status`. Once one
/// rank has failed, mpirun terminates those that are still on their way out.
void keepFailure(int status);

/// No cleanup runs while this is held.
std::unique_lock<std::recursive_mutex> deferInterrupts();

/// While it lives, `action` runs on another thread before an interrupt or a
/// watchdog ends the process. The latest runs first.
class Cleanup {
public:
  explicit Cleanup(std::function<void()> action);
  Cleanup(const Cleanup &) = delete;
  Cleanup &operator=(const Cleanup &) = delete;
  ~Cleanup();

private:
  std::function<void()> action;
};

/// Unless it is destroyed within `limit`, prints `message`, runs the cleanups
/// and ends the process with status 3.
class Watchdog {
public:
  Watchdog(std::chrono::steady_clock::duration limit, std::string message);

private:
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::jthread thread;
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_INTERRUPTS_H
