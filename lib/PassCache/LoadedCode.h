// Fingerprints of the code that this process has loaded.

#ifndef BATON_LIB_PASSCACHE_LOADEDCODE_H
#define BATON_LIB_PASSCACHE_LOADEDCODE_H

#include "baton/PassCache/Hash.h"

namespace mlir::baton {

struct CodeFingerprint {
  enum class Origin : uint8_t { Mlir, Source, Binary, Unknown };

  Origin origin = Origin::Unknown;
  Digest digest;
  /// A set of `Effect`s.
  unsigned effects = 0;
  /// The mangled name of a variable that it may read, or empty.
  StringRef global{};
};

/// The fingerprint of the class of `object`, which must have virtual functions.
CodeFingerprint fingerprintClassOf(const void *object);

/// Whether `object` is of a class that was compiled with RTTI.
bool hasTypeInfo(const void *object);

/// Whether `digest` is the fingerprint of any code in this process.
bool isLoaded(const Digest &digest);

/// Covers the code that any pass may run: MLIR, LLVM, and other dialects and
/// interface models. Nothing if a binary cannot be identified.
std::optional<Digest> fingerprintSharedCode();

/// Covers everything that uses MLIR.
Digest fingerprintAllCode();

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_LOADEDCODE_H
