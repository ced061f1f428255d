// A whole file in memory, read on demand.

#ifndef BATON_RUNTIME_COMMON_MAPPEDFILE_H
#define BATON_RUNTIME_COMMON_MAPPEDFILE_H

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <sys/stat.h>

namespace baton {

class MappedFile : public std::enable_shared_from_this<MappedFile> {
public:
  /// A pipe, which cannot be mapped, is read to its end. `role` says in an
  /// error what the file was wanted as.
  MappedFile(const std::filesystem::path &path, std::string_view role);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view getBytes() const { return bytes; }
  /// A read-only pointer that keeps the file, itself shared, mapped.
  std::shared_ptr<std::byte> share(size_t offset);
  /// Gives the pages back to the system. They are read again if they are used.
  void releasePages() const;
  /// Throws if the file has been written to since it was mapped, so that what
  /// was read from it cannot be trusted. Past the end of one that was cut
  /// short, a read gives zeros and not a signal.
  void checkUnchanged() const;
  /// Whether its path now names another file, or none.
  bool isReplaced() const;

  /// Where a file is mapped, for the handler of that signal.
  struct Region;

private:
  std::string name;
  std::string role;
  std::string absolutePath;
  struct stat opened = {};
  Region *region = nullptr;
  std::string_view bytes;
  void *mapping = nullptr;
  std::string copy;
};

/// `checkUnchanged` of the file that `data` keeps mapped, if there is one.
void checkFileUnchanged(const std::byte *data);
/// Starts reading that part of a mapped file from the disk.
void readAhead(const std::byte *data, size_t bytes);
/// Gives back the whole pages in a buffer, whose contents are lost.
void discardPages(std::byte *data, size_t bytes);

/// The text of `errno`.
std::string describeErrno();

} // namespace baton

#endif // BATON_RUNTIME_COMMON_MAPPEDFILE_H
