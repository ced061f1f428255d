// The flags of a compile, which baton-compile and the C interface share.

#ifndef BATON_DRIVER_FLAGS_H
#define BATON_DRIVER_FLAGS_H

#include "baton/Driver/Compile.h"

namespace mlir::baton {

struct Flag {
  StringLiteral name;
  /// Empty if it takes no value.
  StringLiteral valueName;
  StringLiteral help;
};

ArrayRef<Flag> getCompileFlags();

/// The values of each flag that was given, in order.
using FlagValues = llvm::StringMap<std::vector<std::string>>;

/// Returns what is wrong with the flags, or an empty string.
std::string applyFlags(const FlagValues &values, CompileOptions &options,
                       PlanningOptions &planning);

} // namespace mlir::baton

#endif // BATON_DRIVER_FLAGS_H
