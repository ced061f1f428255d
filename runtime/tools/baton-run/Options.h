// baton-run's command line.

#ifndef BATON_RUNTIME_TOOLS_OPTIONS_H
#define BATON_RUNTIME_TOOLS_OPTIONS_H

#include "hal/Transport.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace baton {

struct Options {
  /// Throws an Error with the status WrongUsage.
  static Options parse(std::span<char *> arguments);

  /// Set instead of the rest, by --help and --version.
  std::string information;

  std::string model;
  /// For baton-compile, if the model is a source.
  std::vector<std::string> compileFlags;
  std::vector<std::string> inputs;
  bool randomInputs = false;
  int64_t randomSize = 8;
  std::string weights;
  std::string output;
  std::string captures;
  std::optional<size_t> pinnedPool;
  std::string trace;
  std::string timeline;
  std::string report;
  std::string profile;
  /// Whether the inputs are successive batches.
  bool streams = false;
  std::optional<unsigned> threads;
  std::optional<int64_t> repeat;
  Clock::duration timeout = std::chrono::seconds(300);
};

} // namespace baton

#endif // BATON_RUNTIME_TOOLS_OPTIONS_H
