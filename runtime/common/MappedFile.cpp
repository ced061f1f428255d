// A whole file in memory, read on demand.

#include "common/MappedFile.h"
#include "common/Error.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>

using namespace baton;

/// Keeps an endless stream from filling the memory.
constexpr size_t kMaxStreamBytes = size_t{1} << 30;

std::string baton::describeErrno() {
  return std::generic_category().message(errno);
}

/// Used again but never freed, since a signal handler cannot take a lock.
struct MappedFile::Region {
  std::atomic<const MappedFile *> file = nullptr;
  std::atomic<uintptr_t> begin = 0;
  std::atomic<size_t> bytes = 0;
  std::atomic<bool> hasHoles = false;
  Region *next = nullptr;
};

using Region = MappedFile::Region;

static std::atomic<Region *> regions = nullptr;
static struct sigaction earlierAction;

static Region *findRegion(const void *address) {
  Region *region = regions;
  while (region &&
         reinterpret_cast<uintptr_t>(address) - region->begin >= region->bytes)
    region = region->next;
  return region;
}

static size_t getOffsetInPage(const std::byte *data) {
  return reinterpret_cast<uintptr_t>(data) % getpagesize();
}

/// Maps zeros over what is gone. Any other fault goes to the earlier handler.
static void fillHole(int signal, siginfo_t *fault, void *context) {
  auto *page = static_cast<std::byte *>(fault->si_addr);
  page -= getOffsetInPage(page);
  Region *region = fault->si_code > 0 ? findRegion(page) : nullptr;
  if (region &&
      mmap(page,
           region->begin + region->bytes - reinterpret_cast<uintptr_t>(page),
           PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
           0) != MAP_FAILED) {
    region->hasHoles = true;
  } else if (earlierAction.sa_flags & SA_SIGINFO) {
    earlierAction.sa_sigaction(signal, fault, context);
  } else {
    sigaction(signal, &earlierAction, nullptr);
    raise(signal);
  }
}

static Region *addRegion(const MappedFile *file) {
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  if (!regions) {
    struct sigaction action = {};
    action.sa_sigaction = fillHole;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &earlierAction);
  }
  Region *region = regions;
  while (region && region->file)
    region = region->next;
  if (!region)
    regions = region = new Region{.next = regions};
  region->file = file;
  region->hasHoles = false;
  region->begin = reinterpret_cast<uintptr_t>(file->getBytes().data());
  region->bytes = file->getBytes().size();
  return region;
}

MappedFile::MappedFile(const std::filesystem::path &path, std::string_view role)
    : name(path), role(role) {
  auto unreadable = [&](const std::string &cause) {
    return Error(Status::InvalidInput, path.string(), ": cannot read ", role,
                 ": ", cause);
  };
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.c_str(), "rbe"),
                                              std::fclose);
  if (!file || fstat(fileno(file.get()), &opened) != 0)
    throw unreadable(describeErrno());
  if (S_ISREG(opened.st_mode) && opened.st_size > 0) {
    mapping = mmap(nullptr, opened.st_size, PROT_READ, MAP_PRIVATE,
                   fileno(file.get()), 0);
    if (mapping == MAP_FAILED)
      throw unreadable(describeErrno());
    bytes = {static_cast<const char *>(mapping),
             static_cast<size_t>(opened.st_size)};
    absolutePath = std::filesystem::absolute(path);
    region = addRegion(this);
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
  if (!mapping)
    return;
  region->bytes = 0;
  region->file = nullptr;
  munmap(mapping, bytes.size());
}

static bool isSameFile(const struct stat &a, const struct stat &b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool MappedFile::isReplaced() const {
  struct stat now = {};
  return mapping &&
         (stat(absolutePath.c_str(), &now) != 0 || !isSameFile(now, opened));
}

void MappedFile::checkUnchanged() const {
  struct stat now = {};
  // One that has been replaced by renaming lives on, as it was.
  if (mapping &&
      (region->hasHoles ||
       (stat(absolutePath.c_str(), &now) == 0 && isSameFile(now, opened) &&
        (now.st_size != opened.st_size ||
         now.st_mtim.tv_sec != opened.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != opened.st_mtim.tv_nsec))))
    throw Error(Status::RunFailure, name, ": the file that holds ", role,
                " was changed while it was in use; start again, and replace "
                "such a file by "
                "renaming a new one to its name");
}

void baton::checkFileUnchanged(const std::byte *data) {
  if (const Region *region = findRegion(data))
    region->file.load()->checkUnchanged();
}

std::shared_ptr<std::byte> MappedFile::share(size_t offset) {
  void *start = mapping ? mapping : copy.data();
  return {shared_from_this(), static_cast<std::byte *>(start) + offset};
}

void MappedFile::releasePages() const {
  if (mapping)
    madvise(mapping, bytes.size(), MADV_DONTNEED);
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
