// A whole file in memory, read on demand.

#include "common/MappedFile.h"
#include "common/Error.h"

#include <array>
#include <cstdio>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

using namespace baton;

/// Keeps an endless stream from filling the memory.
constexpr size_t kMaxStreamBytes = size_t{1} << 30;

std::string baton::describeErrno() {
  return std::generic_category().message(errno);
}

MappedFile::MappedFile(const std::filesystem::path &path,
                       std::string_view role) {
  auto unreadable = [&](const std::string &cause) {
    return Error(Status::InvalidInput, path.string(), ": cannot read ", role,
                 ": ", cause);
  };
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rbe"),
                                              std::fclose);
  struct stat status = {};
  if (!file || fstat(fileno(file.get()), &status) != 0)
    throw unreadable(describeErrno());
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    mapping = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE,
                   fileno(file.get()), 0);
    if (mapping == MAP_FAILED)
      throw unreadable(describeErrno());
    bytes = {static_cast<const char *>(mapping),
             static_cast<size_t>(status.st_size)};
    return;
  }
  std::array<char, 1 << 16> chunk{};
  while (!std::feof(file.get())) {
    copy.append(chunk.data(),
                std::fread(chunk.data(), 1, chunk.size(), file.get()));
    if (std::ferror(file.get()))
      throw unreadable(describeErrno());
    if (copy.size() > kMaxStreamBytes)
      throw unreadable("a pipe may carry at most 1 GiB; use a file");
  }
  bytes = copy;
}

MappedFile::~MappedFile() {
  if (mapping)
    munmap(mapping, bytes.size());
}

std::shared_ptr<std::byte> MappedFile::share(size_t offset) {
  void *start = mapping ? mapping : copy.data();
  return {shared_from_this(), static_cast<std::byte *>(start) + offset};
}

void MappedFile::releasePages() const {
  if (mapping)
    madvise(mapping, bytes.size(), MADV_DONTNEED);
}

static size_t getOffsetInPage(const std::byte *data) {
  return reinterpret_cast<uintptr_t>(data) % getpagesize();
}

void baton::readAhead(const std::byte *data, size_t bytes) {
  size_t before = getOffsetInPage(data);
  madvise(const_cast<std::byte *>(data) - before, before + bytes,
          MADV_WILLNEED);
}

void baton::discardPages(std::byte *data, size_t bytes) {
  size_t head = (getpagesize() - getOffsetInPage(data)) % getpagesize();
  size_t tail = getOffsetInPage(data + bytes);
  if (bytes > head + tail)
    madvise(data + head, bytes - head - tail, MADV_DONTNEED);
}
