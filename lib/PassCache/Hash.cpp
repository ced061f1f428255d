// SHA-256 of fields, source files and option dictionaries.

#include "baton/PassCache/Hash.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"

// The EVP interface costs every process milliseconds to start, and reads
// configuration files.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

using namespace mlir::baton;

Digest Digest::of(llvm::StringRef data) {
  Digest digest;
  SHA256_CTX state;
  SHA256_Init(&state);
  SHA256_Update(&state, data.data(), data.size());
  SHA256_Final(reinterpret_cast<unsigned char *>(digest.bytes.data()), &state);
  return digest;
}

std::string Digest::toHex() const {
  return llvm::toHex(getBytes(), /*LowerCase=*/true);
}

Hasher &Hasher::add(llvm::StringRef field) {
  std::array<char, 8> length;
  llvm::support::endian::write64le(length.data(), field.size());
  fields.append(length.data(), length.size());
  fields += field;
  return *this;
}

Hasher &Hasher::add(uint64_t field) {
  std::array<char, 8> bytes;
  llvm::support::endian::write64le(bytes.data(), field);
  return add(llvm::StringRef(bytes.data(), bytes.size()));
}

std::optional<Digest>
mlir::baton::hashSources(llvm::ArrayRef<std::string> paths) {
  Hasher hasher;
  for (const std::string &path : paths) {
    auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/false);
    if (!file)
      return std::nullopt;
    hasher.add(Digest::of((*file)->getBuffer()));
  }
  return hasher.finish();
}

Digest mlir::baton::hashOptions(
    llvm::ArrayRef<std::pair<std::string, std::string>> options) {
  // The values of a name that is repeated keep their order.
  auto sorted = options.vec();
  llvm::stable_sort(sorted, llvm::less_first());
  Hasher hasher;
  for (const auto &[name, value] : sorted)
    hasher.add(name).add(value);
  return hasher.finish();
}
