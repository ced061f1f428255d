// What stays the same for all of a session's entries and runs.

#ifndef BATON_RUNTIME_SESSION_SETTINGS_H
#define BATON_RUNTIME_SESSION_SETTINGS_H

#include "baton/runtime/program.h"
#include "exec/Offloader.h"

namespace baton {

struct SessionSettings {
  std::filesystem::path pluginDirectory;
  /// The checkpoint; may be empty.
  std::string weights;
  /// Stand in for it. The caller keeps their memory.
  std::map<std::string, Tensor> tensors{};
  Clock::duration timeout;
  /// For each rank on the host; 0 for a share of the cores.
  unsigned threads = 0;
  /// That of this process's first rank. By default a host's ranks count from 0.
  std::optional<int> firstGpu{};
  BatonAllocator allocator{};
  OffloadOptions offloads{};

  /// With neither of these two, every rank is a thread of this process.
  ///
  /// The caller has seen to it that all processes make the same runs. It needs
  /// `onFailure`, since this transport cannot be made again.
  Transport *launcher = nullptr;
  /// Joins the other processes, which call it at the same time. The session
  /// then has them agree on each run and on how it went.
  std::function<std::unique_ptr<Transport>()> connect{};

  /// If set, the first failure is the end of the session. This hears of it at
  /// once, while some ranks may still be running.
  std::function<void(const std::exception_ptr &)> onFailure{};
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_SETTINGS_H
