// An artefact under construction, which appears whole or not at all.

#ifndef BATON_LIB_DRIVER_ARTEFACTDIRECTORY_H
#define BATON_LIB_DRIVER_ARTEFACTDIRECTORY_H

#include "common/Interrupts.h"
#include "mlir/IR/Location.h"
#include "llvm/ADT/SmallString.h"

namespace mlir::baton {

constexpr StringLiteral kManifestFile = "manifest.json";
constexpr StringLiteral kCodeFile = "code.so";
constexpr StringLiteral kKernelsFile = "kernels.ptx";
constexpr StringLiteral kLibrariesFolder = "libraries";
constexpr StringLiteral kVariantsFolder = "variants";
constexpr StringLiteral kWeightsFile = "weights.safetensors";

class ArtefactDirectory {
public:
  ArtefactDirectory(StringRef destination, MLIRContext *context);
  ArtefactDirectory(const ArtefactDirectory &) = delete;
  ArtefactDirectory &operator=(const ArtefactDirectory &) = delete;
  ~ArtefactDirectory() { discard(); }

  /// Fails if the destination holds anything but an earlier artefact.
  LogicalResult checkDestination() const;
  StringRef getDestination() const { return destination; }
  /// Makes a scratch directory beside the destination.
  LogicalResult open();
  std::string getPath(const Twine &file) const;
  LogicalResult write(const Twine &file,
                      function_ref<void(raw_ostream &)> contents);
  /// Puts the scratch directory in the destination's place.
  LogicalResult commit();

private:
  void discard() const;
  LogicalResult check(std::error_code error) const;

  SmallString<128> destination;
  SmallString<128> scratch;
  Location loc;
  ::baton::Cleanup cleanup{[this] { discard(); }};
};

} // namespace mlir::baton

#endif // BATON_LIB_DRIVER_ARTEFACTDIRECTORY_H
