// A directory of checksummed entries that any number of processes can share.

#ifndef BATON_PASSCACHE_STORE_H
#define BATON_PASSCACHE_STORE_H

#include "baton/PassCache/Hash.h"

#include <atomic>
#include <memory>

namespace mlir::baton {

/// Nothing here fails: a damaged entry is absent, and one that cannot be
/// written is dropped. Files that a store did not write are never touched.
class Store {
public:
  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };

  /// Releases a lock when the last copy goes, or the process ends.
  using Lock = std::shared_ptr<void>;

  /// $BATON_CACHE_DIR, else `baton` in the XDG cache; empty if there is none.
  static std::string getDefaultDirectory();
  /// $BATON_CACHE_MAX_SIZE, else 2G; nothing if the variable is not a size.
  static std::optional<uint64_t> getDefaultMaxBytes();
  /// Reads a size such as 4096, 500M or 1.5G, in powers of 1024.
  static std::optional<uint64_t> parseSize(llvm::StringRef text);

  /// What the `directory` lacks is looked for in the `shared` one, which is
  /// never changed. Either may be empty, for none.
  Store(std::string directory, uint64_t maxBytes, std::string shared = "")
      : directory(std::move(directory)), shared(std::move(shared)),
        maxBytes(maxBytes) {}

  /// Why that cannot be a store's shared directory, or empty.
  static std::string checkShared(llvm::StringRef shared,
                                 llvm::StringRef directory);

  /// Reading counts as a use.
  std::optional<std::string> read(const Digest &key) const;
  void write(const Digest &key, llvm::StringRef value);
  void remove(const Digest &key) const;

  /// Prunes if what has been written takes the store over its limit.
  void enforceLimit();
  /// Removes the least recently used entries until at most `bytes` are left, if
  /// it may, and returns what is left.
  Usage prune(uint64_t bytes) const;
  Usage measure() const;

  /// Waits for whoever holds the lock on `key`, so that processes which need
  /// the same result make it once. Gives up and returns null after `seconds`.
  Lock lock(const Digest &key, double seconds) const;

private:
  std::string directory, shared;
  uint64_t maxBytes;
  std::atomic<uint64_t> unreportedBytes = 0;
};

} // namespace mlir::baton

#endif // BATON_PASSCACHE_STORE_H
