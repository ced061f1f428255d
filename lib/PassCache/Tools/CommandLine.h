// A tool's command line, sorted by what each flag means for the cache.

#ifndef BATON_LIB_PASSCACHE_COMMANDLINE_H
#define BATON_LIB_PASSCACHE_COMMANDLINE_H

#include "baton/PassCache/PassCache.h"
#include "llvm/ADT/StringSet.h"

namespace mlir::baton {

class CommandLine {
public:
  /// Without the program's own name.
  explicit CommandLine(ArrayRef<const char *> arguments);

  /// Adds what the flags say to `options`, which must not outlive this. Gives
  /// what is wrong with those, or nothing.
  std::string complete(PassCacheOptions &options) const;

  std::string pipeline;

private:
  void add(StringRef name, StringRef value);

  std::string settings, printSettings;
  llvm::StringSet<> printedPasses;
  bool printsAllPasses = false;
  bool filtersRemarks = false;
  /// Whether some output would show that passes were skipped.
  bool needsRealRuns = false;
};

/// Does nothing without a `path`. Gives what went wrong, or nothing.
std::string writeReport(const PassCache &cache, StringRef path);

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_COMMANDLINE_H
