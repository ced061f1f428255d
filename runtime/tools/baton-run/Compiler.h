// Runs baton-compile on a source, into a temporary artefact.

#ifndef BATON_RUNTIME_TOOLS_COMPILER_H
#define BATON_RUNTIME_TOOLS_COMPILER_H

#include "Options.h"
#include "common/Interrupts.h"

#include <filesystem>

namespace baton {

/// The directory that this executable is in.
std::filesystem::path getToolDirectory();
inline std::filesystem::path getPluginDirectory() {
  return getToolDirectory().parent_path() / "lib";
}

struct CompileStatistics {
  double seconds = 0;
  int64_t cacheHits = 0;
  int64_t cacheMisses = 0;
};

class TemporaryArtefact {
public:
  explicit TemporaryArtefact(const Options &options);

  std::filesystem::path getPath() const {
    return directory.path / "model.baton";
  }
  const CompileStatistics &getStatistics() const { return statistics; }

private:
  struct Directory {
    Directory();
    Directory(const Directory &) = delete;
    Directory &operator=(const Directory &) = delete;
    ~Directory() { remove(); }
    void remove() const;

    std::filesystem::path path;
    Cleanup cleanup{[this] { remove(); }};
  } directory;
  CompileStatistics statistics;
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_COMPILER_H
