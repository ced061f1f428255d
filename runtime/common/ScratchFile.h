// A file without a name, which is gone however the process ends.

#ifndef BATON_RUNTIME_COMMON_SCRATCHFILE_H
#define BATON_RUNTIME_COMMON_SCRATCHFILE_H

#include <filesystem>
#include <string>

namespace baton {

/// Threads may read and write apart from each other.
class ScratchFile {
public:
  /// `purpose` says in an error what the file is for.
  ScratchFile(const std::filesystem::path &directory, std::string_view purpose);
  ScratchFile(const ScratchFile &) = delete;
  ScratchFile &operator=(const ScratchFile &) = delete;
  ~ScratchFile();

  /// $TMPDIR, else /var/tmp, which unlike /tmp is seldom kept in memory.
  static std::filesystem::path getDefaultDirectory();

  void write(size_t offset, const std::byte *data, size_t bytes) const;
  void read(size_t offset, std::byte *data, size_t bytes) const;

private:
  void transfer(size_t bytes, auto step) const;

  std::string complaint;
  int descriptor;
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_SCRATCHFILE_H
