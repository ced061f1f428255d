// A directory of checksummed entries that any number of processes can share.
//
// The entry of a key is the file `ab/cdef...`, after the key's hex digits. It
// is written under another name and renamed, and its time of modification is
// its last use. Nothing is synced: after a crash the checksums decide.

#include "baton/PassCache/Store.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <cmath>
#include <thread>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir::baton;
using llvm::StringRef;
using llvm::support::ulittle64_t;
using namespace std::chrono_literals;
namespace fs = llvm::sys::fs;

namespace {
class File {
public:
  /// Not blocking, in case the name is a FIFO's.
  File(const std::string &path, int flags)
      : descriptor(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {}
  File(const File &) = delete;
  ~File() {
    if (*this)
      close(descriptor);
  }
  explicit operator bool() const { return descriptor >= 0; }

  bool read(void *data, size_t size, uint64_t offset) const {
    return transfer(pread, static_cast<char *>(data), size, offset);
  }
  bool write(const void *data, size_t size, uint64_t offset) const {
    // Going over `ulimit -f` would raise a signal.
    rlimit limit{};
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           offset + size <= limit.rlim_cur &&
           transfer(pwrite, static_cast<const char *>(data), size, offset);
  }
  uint64_t getSize() const {
    struct stat status{};
    return fstat(descriptor, &status) == 0 ? status.st_size : 0;
  }
  void touch() const { futimens(descriptor, nullptr); }

  /// Polls, since the holder may have been stopped.
  bool lock(std::chrono::duration<double> patience) const {
    auto deadline = std::chrono::steady_clock::now() + patience;
    while (flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() > deadline)
        return false;
      std::this_thread::sleep_for(5ms);
    }
    return true;
  }

private:
  bool transfer(auto call, auto *data, size_t size, uint64_t offset) const {
    for (size_t done = 0; done < size;) {
      ssize_t moved = llvm::sys::RetryAfterSignal(
          -1, call, descriptor, data + done, size - done, offset + done);
      if (moved <= 0)
        return false;
      done += moved;
    }
    return true;
  }

  int descriptor;
};

/// The file `baton-usage`, which saves most runs from listing the directory.
struct Ledger {
  ulittle64_t bytes, listedAt, checksum;
};

struct Listed {
  std::string path;
  uint64_t bytes;
  llvm::sys::TimePoint<> used;
  /// Not a lock or a half-written entry.
  bool isEntry;
};
} // namespace

constexpr uint64_t kMaxEntryBytes = uint64_t{1} << 31;

/// Begins an entry. It covers the key, so a file is no good under another name.
static Digest getChecksum(const Digest &key, StringRef value) {
  return Hasher().add(key).add(Digest::of(value)).finish();
}

std::string Store::getDefaultDirectory() {
  std::string set = llvm::sys::Process::GetEnv("BATON_CACHE_DIR").value_or("");
  if (!set.empty())
    return set;
  // The XDG specification has relative paths ignored.
  set = llvm::sys::Process::GetEnv("XDG_CACHE_HOME").value_or("");
  if (llvm::sys::path::is_absolute(set))
    return set + "/baton";
  llvm::SmallString<128> home;
  if (!llvm::sys::path::home_directory(home) || home.empty())
    return "";
  return (home + "/.cache/baton").str();
}

std::optional<uint64_t> Store::getDefaultMaxBytes() {
  std::string set =
      llvm::sys::Process::GetEnv("BATON_CACHE_MAX_SIZE").value_or("");
  return parseSize(set.empty() ? "2G" : set);
}

std::optional<uint64_t> Store::parseSize(StringRef text) {
  StringRef digits = text.take_while(
      [](char letter) { return llvm::isDigit(letter) || letter == '.'; });
  StringRef unit = text.drop_front(digits.size());
  if (!unit.consume_back_insensitive("ib"))
    unit.consume_back_insensitive("b");
  size_t power = unit.empty() ? 0 : StringRef(" kmgt").find_insensitive(unit);
  double number = 0;
  if (unit.size() > 1 || power == StringRef::npos || digits.empty() ||
      digits.getAsDouble(number))
    return std::nullopt;
  number = std::ldexp(number, 10 * static_cast<int>(power));
  if (number >= 0x1p63)
    return std::nullopt;
  return static_cast<uint64_t>(number);
}

std::string Store::checkShared(StringRef shared, StringRef directory) {
  if (!shared.empty() && !fs::is_directory(shared))
    return "the shared cache " + shared.str() +
           " is not a directory; check its path";
  if (!shared.empty() && fs::equivalent(shared, directory))
    return "the shared cache " + shared.str() +
           " is also the one that is written; choose another directory for "
           "that";
  return "";
}

static std::string getPath(const std::string &directory, const Digest &key) {
  return directory + "/" + key.toHex().insert(2, "/");
}

static std::optional<std::string> readEntry(const File &file,
                                            const Digest &key) {
  Digest checksum;
  uint64_t size = file.getSize();
  if (size < sizeof checksum || size > kMaxEntryBytes ||
      !file.read(&checksum, sizeof checksum, 0))
    return std::nullopt;
  std::string value(size - sizeof checksum, 0);
  if (!file.read(value.data(), value.size(), sizeof checksum) ||
      getChecksum(key, value) != checksum)
    return std::nullopt;
  return value;
}

std::optional<std::string> Store::read(const Digest &key) const {
  if (File own(directory.empty() ? "" : getPath(directory, key), O_RDONLY);
      own) {
    if (std::optional<std::string> value = readEntry(own, key)) {
      own.touch();
      return value;
    }
    remove(key);
  }
  if (shared.empty())
    return std::nullopt;
  return readEntry(File(getPath(shared, key), O_RDONLY), key);
}

static void makeParent(StringRef path) {
  (void)fs::create_directories(llvm::sys::path::parent_path(path));
}

void Store::write(const Digest &key, StringRef value) {
  uint64_t size = sizeof(Digest) + value.size();
  if (directory.empty() || size > std::min(maxBytes, kMaxEntryBytes))
    return;
  Digest checksum = getChecksum(key, value);
  std::string path = getPath(directory, key);
  llvm::SmallString<128> suffix;
  fs::createUniquePath(".%%%%%%%%%%%%.tmp", suffix, /*MakeAbsolute=*/false);
  std::string temporary = (path + suffix).str();
  makeParent(path);
  bool written = false;
  if (File file{temporary, O_WRONLY | O_CREAT | O_EXCL})
    written = file.write(&checksum, sizeof checksum, 0) &&
              file.write(value.data(), value.size(), sizeof checksum);
  if (written && rename(temporary.c_str(), path.c_str()) == 0)
    unreportedBytes += size;
  else
    unlink(temporary.c_str());
}

void Store::remove(const Digest &key) const {
  if (!directory.empty())
    (void)std::remove(getPath(directory, key).c_str());
}

static void forEachIn(const std::string &directory,
                      llvm::function_ref<void(const std::string &)> visit) {
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; !error && it != end;
       it.increment(error))
    visit(it->path());
}

static bool isHex(StringRef text, size_t size) {
  return text.size() == size && llvm::all_of(text, llvm::isHexDigit);
}

static std::vector<Listed> list(const std::string &directory) {
  std::vector<Listed> files;
  forEachIn(directory, [&](const std::string &shard) {
    if (!isHex(llvm::sys::path::filename(shard), 2))
      return;
    forEachIn(shard, [&](const std::string &path) {
      auto [name, suffix] = llvm::sys::path::filename(path).split('.');
      fs::file_status status;
      if (isHex(name, 62) &&
          (suffix.empty() || suffix == "lock" || suffix.ends_with(".tmp")) &&
          !fs::status(path, status) && fs::is_regular_file(status))
        files.push_back({path, status.getSize(),
                         status.getLastModificationTime(), suffix.empty()});
    });
  });
  return files;
}

static Store::Usage sum(llvm::ArrayRef<Listed> files) {
  Store::Usage usage;
  for (const Listed &file : files) {
    usage.entries += file.isEntry;
    usage.bytes += file.bytes;
  }
  return usage;
}

Store::Usage Store::measure() const { return sum(list(directory)); }

Store::Usage Store::prune(uint64_t bytes) const {
  std::vector<Listed> files = list(directory);
  llvm::sort(files,
             [](const Listed &a, const Listed &b) { return a.used < b.used; });
  Usage usage = sum(files);
  auto abandoned = std::chrono::system_clock::now() - 1h;
  for (const Listed &file : files) {
    bool goes = bytes == 0 || (!file.isEntry && file.used < abandoned) ||
                (usage.bytes > bytes && file.bytes > 0);
    if (goes && (unlink(file.path.c_str()) == 0 || errno == ENOENT)) {
      usage.entries -= file.isEntry;
      usage.bytes -= file.bytes;
    }
  }
  return usage;
}

void Store::enforceLimit() {
  uint64_t added = unreportedBytes.exchange(0);
  if (added == 0)
    return;
  File file(directory + "/baton-usage", O_RDWR | O_CREAT);
  if (!file || !file.lock(200ms)) {
    // Whoever has the ledger will not learn of these bytes for up to an hour.
    if (measure().bytes > maxBytes)
      prune(maxBytes / 10 * 9);
    return;
  }
  Ledger ledger{};
  uint64_t now = std::time(nullptr);
  // Killed processes report nothing, so the ledger is trusted for an hour.
  bool trusted = file.read(&ledger, sizeof ledger, 0) &&
                 ledger.checksum == ~(ledger.bytes + ledger.listedAt) &&
                 now - ledger.listedAt < 3600;
  ledger.bytes += added;
  if (!trusted || ledger.bytes > maxBytes) {
    // Leaves some room, or every later run would list the directory again.
    ledger.bytes =
        prune(measure().bytes > maxBytes ? maxBytes / 10 * 9 : maxBytes).bytes;
    ledger.listedAt = now;
  }
  ledger.checksum = ~(ledger.bytes + ledger.listedAt);
  file.write(&ledger, sizeof ledger, 0);
}

Store::Lock Store::lock(const Digest &key, double seconds) const {
  if (directory.empty())
    return nullptr;
  std::string path = getPath(directory, key) + ".lock";
  makeParent(path);
  auto file = std::make_shared<File>(path, O_RDWR | O_CREAT);
  if (!*file || !file->lock(std::chrono::duration<double>(seconds)))
    return nullptr;
  // Those who wait hold the file open. Whoever comes later finds the results.
  return {file.get(), [file, path](void *) { unlink(path.c_str()); }};
}
