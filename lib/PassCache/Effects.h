// What code may do, judged by the symbols that it imports.

#ifndef BATON_LIB_PASSCACHE_EFFECTS_H
#define BATON_LIB_PASSCACHE_EFFECTS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::baton {

enum Effect : unsigned {
  /// Files, the environment, other processes, the time, or C's and C++'s
  /// streams. LLVM's standard streams are watched at run time instead.
  ReachesOutside = 1,
  ReadsLocations = 2,
  ReadsShape = 4,
  /// Defines a dialect or attaches an interface, and so can change any pass.
  ExtendsDialects = 8,
  ReadsCpu = 16,
  /// Can reach the ops beside the one that it runs on.
  ReadsSiblings = 32,
};

/// The effects that importing the mangled `symbol` shows.
unsigned getEffects(llvm::StringRef symbol);

/// For all the names of a binary at once, which is far quicker than each alone.
bool mayExtendDialects(llvm::StringRef symbols);

/// Whether the mangled `symbol`, in writable data, may be a setting, and is not
/// just something that the language or upstream's headers set up once.
bool mayBeSetting(llvm::StringRef symbol);

/// The owner of the ELF note that holds a binary's source fingerprints. Its
/// lines are "NAME DIGEST EFFECTS", and then a mutable global that the code has
/// if there is one, for the mangled names of classes and for these two.
constexpr llvm::StringLiteral kNoteOwner = "Baton";
constexpr llvm::StringLiteral kDialectSources = "<dialects>";
constexpr llvm::StringLiteral kAllSources = "<all>";

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_EFFECTS_H
