// A status line for work that takes a while.

#ifndef BATON_RUNTIME_TOOLS_PROGRESS_H
#define BATON_RUNTIME_TOOLS_PROGRESS_H

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

namespace baton {

/// While it exists, and if standard error is a terminal, shows what `describe`
/// returns and the time so far. `describe` is called on another thread.
class Progress {
public:
  Progress(bool enabled, std::function<std::string()> describe);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

private:
  std::mutex mutex;
  std::condition_variable wake;
  bool finished = false;
  std::thread thread;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_PROGRESS_H
