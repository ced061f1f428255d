// SHA-256 of fields, source files and option dictionaries.

#ifndef BATON_PASSCACHE_HASH_H
#define BATON_PASSCACHE_HASH_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <optional>
#include <string>

namespace mlir::baton {

struct Digest {
  /// The plain SHA-256 of `data`.
  static Digest of(llvm::StringRef data);

  llvm::StringRef getBytes() const { return {bytes.data(), bytes.size()}; }
  std::string toHex() const;
  auto operator<=>(const Digest &) const = default;

  std::array<char, 32> bytes{};
};

/// Hashes a sequence of fields. Each has its length before it, so no two
/// sequences run together into the same bytes.
class Hasher {
public:
  Hasher &add(llvm::StringRef field);
  Hasher &add(const Digest &field) { return add(field.getBytes()); }
  Hasher &add(uint64_t field);
  Digest finish() const { return Digest::of(fields); }

private:
  std::string fields;
};

/// Hashes the contents of files, not their paths or times. Gives nothing if one
/// cannot be read.
std::optional<Digest> hashSources(llvm::ArrayRef<std::string> paths);

/// Hashes names and their values, whatever the order of the names.
Digest hashOptions(llvm::ArrayRef<std::pair<std::string, std::string>> options);

} // namespace mlir::baton

#endif // BATON_PASSCACHE_HASH_H
