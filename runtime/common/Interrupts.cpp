// Ends a tool cleanly when it is interrupted, or stuck where nothing can wake
// it.

#include "common/Interrupts.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

using namespace baton;

constexpr int kRunFailure = 3;

namespace {
struct Registry {
  std::recursive_mutex mutex;
  std::vector<std::function<void()> *> actions;
  int failure = 0;
};
} // namespace

/// Never destroyed, since a signal may come while the process exits.
static Registry &getRegistry() {
  static auto *registry = new Registry;
  return *registry;
}

/// Keeps the lock, so that nothing is made after its cleanup.
static void runCleanups() {
  getRegistry().mutex.lock();
  const auto &actions = getRegistry().actions;
  for (auto action = actions.rbegin(); action != actions.rend(); ++action)
    (**action)();
}

void baton::handleInterrupts(std::string tool,
                             std::chrono::milliseconds delay) {
  sigset_t signals;
  sigemptyset(&signals);
  for (int number : {SIGINT, SIGTERM, SIGHUP}) {
    // As under nohup.
    struct sigaction current = {};
    if (sigaction(number, nullptr, &current) == 0 &&
        current.sa_handler != SIG_IGN)
      sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals, delay, tool = std::move(tool)] {
    int number = 0;
    sigwait(&signals, &number);
    runCleanups();
    int failure = getRegistry().failure;
    if (failure == 0 && !tool.empty())
      std::fprintf(stderr, "%s: error: interrupted by %s\n", tool.c_str(),
                   number == SIGINT    ? "SIGINT"
                   : number == SIGTERM ? "SIGTERM"
                                       : "SIGHUP");
    std::this_thread::sleep_for(delay);
    if (failure != 0)
      std::_Exit(failure);
    // A shell stops its script only if the signal itself ends the process.
    std::signal(number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    std::raise(number);
  }).detach();
}

void baton::keepFailure(int status) {
  auto held = deferInterrupts();
  getRegistry().failure = status;
}

std::unique_lock<std::recursive_mutex> baton::deferInterrupts() {
  return std::unique_lock(getRegistry().mutex);
}

Cleanup::Cleanup(std::function<void()> given) : action(std::move(given)) {
  auto held = deferInterrupts();
  getRegistry().actions.push_back(&action);
}

Cleanup::~Cleanup() {
  auto held = deferInterrupts();
  std::erase(getRegistry().actions, &action);
}

Watchdog::Watchdog(std::chrono::steady_clock::duration limit,
                   std::string message)
    : thread([this, limit,
              message = std::move(message)](const std::stop_token &stop) {
        std::unique_lock lock(mutex);
        if (stopped.wait_for(lock, stop, limit,
                             [&] { return stop.stop_requested(); }))
          return;
        std::fputs(message.c_str(), stderr);
        runCleanups();
        std::_Exit(kRunFailure);
      }) {}
