// A status line for work that takes a while.

#include "Progress.h"

#include <cstdio>
#include <unistd.h>

using namespace baton;
using namespace std::chrono;

constexpr const char *kClearLine = "\r\033[K";

Progress::Progress(bool enabled, std::function<std::string()> describe) {
  if (!enabled || !isatty(STDERR_FILENO))
    return;
  thread = std::thread([this, describe = std::move(describe)] {
    auto start = steady_clock::now();
    std::unique_lock lock(mutex);
    while (!wake.wait_for(lock, 250ms, [&] { return finished; }))
      std::fprintf(stderr, "%s%s (%.0f s)", kClearLine, describe().c_str(),
                   duration<double>(steady_clock::now() - start).count());
    std::fputs(kClearLine, stderr);
  });
}

Progress::~Progress() {
  if (!thread.joinable())
    return;
  {
    std::scoped_lock lock(mutex);
    finished = true;
  }
  wake.notify_all();
  thread.join();
}
