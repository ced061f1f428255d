// A set of files that appear together or not at all.

#ifndef BATON_RUNTIME_COMMON_OUTPUTFILES_H
#define BATON_RUNTIME_COMMON_OUTPUTFILES_H

#include "common/Interrupts.h"

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace baton {

/// Files travel in pieces, so that rank 0 never holds another's whole.
constexpr size_t kPieceBytes = size_t{4} << 20;

class OutputFiles {
public:
  OutputFiles() = default;
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;
  /// Removes whatever has not been committed.
  ~OutputFiles() { discard(); }

  /// Ends the current file and starts one, under a temporary name.
  void begin(const std::filesystem::path &path);
  void append(std::string_view bytes);
  /// Gives every file its name.
  void commit();
  /// The same for a caller without exceptions, which gets the cause.
  std::optional<std::string> tryWrite(const std::filesystem::path &path,
                                      std::string_view bytes) noexcept;
  std::optional<std::string> tryCommit() noexcept;

private:
  void discard() const;
  void close();
  [[noreturn]] void fail(const std::string &cause) const;

  struct File {
    std::filesystem::path path;
    /// Empty for a device or a pipe, which is written directly.
    std::filesystem::path temporary;
  };
  std::vector<File> files;
  std::vector<std::filesystem::path> madeDirectories;
  std::unique_ptr<FILE, int (*)(FILE *)> stream{nullptr, std::fclose};
  Cleanup cleanup{[this] { discard(); }};
};

/// Whether writing to `output` would change `other`, or a file in it.
bool overwrites(const std::filesystem::path &output,
                const std::filesystem::path &other);

} // namespace baton

#endif // BATON_RUNTIME_COMMON_OUTPUTFILES_H
