// Describes a module's functions and checks to the runtime.

#ifndef BATON_LIB_CONVERSION_MANIFEST_H
#define BATON_LIB_CONVERSION_MANIFEST_H

#include "baton/Dialect/Program.h"
#include "llvm/Support/JSON.h"

namespace mlir::baton {

class Manifest {
public:
  /// Gives the stages and prepare functions their exported names, and records
  /// their signatures. The module must be bufferized.
  static FailureOr<Manifest> describe(ModuleOp module);

  /// The name of the function that posts a stage's prefetched receives.
  static std::string getPrefetchName(func::FuncOp stage);

  /// Records a place in the source that the runtime may name, and returns its
  /// number.
  int64_t addSite(Location loc, StringRef text);

  std::string toJson() &&;

private:
  llvm::json::Object root;
  llvm::json::Array sites;
};

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_MANIFEST_H
