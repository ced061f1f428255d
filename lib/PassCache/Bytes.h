// Writes and reads the numbers and strings that entries are made of.

#ifndef BATON_LIB_PASSCACHE_BYTES_H
#define BATON_LIB_PASSCACHE_BYTES_H

#include "baton/PassCache/Hash.h"

namespace mlir::baton {

class ByteWriter {
public:
  void number(uint64_t value) {
    for (; value >= 0x80; value >>= 7)
      bytes.push_back(static_cast<char>(value | 0x80));
    bytes.push_back(static_cast<char>(value));
  }
  void string(llvm::StringRef value) {
    number(value.size());
    bytes += value;
  }
  void digest(const Digest &value) { bytes += value.getBytes(); }

  std::string bytes;
};

/// Past the end it gives zeros and empty strings.
class ByteReader {
public:
  explicit ByteReader(llvm::StringRef bytes) : rest(bytes) {}

  uint64_t number() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += 7) {
      auto byte = static_cast<uint8_t>(rest.front());
      rest = rest.drop_front();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80)
        break;
    }
    return value;
  }
  llvm::StringRef string() { return take(number()); }
  Digest digest() {
    Digest value;
    llvm::copy(take(value.bytes.size()), value.bytes.begin());
    return value;
  }

private:
  llvm::StringRef take(size_t size) {
    llvm::StringRef taken = rest.take_front(size);
    rest = rest.substr(size);
    return taken;
  }

  llvm::StringRef rest;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_BYTES_H
