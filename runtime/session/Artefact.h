// A compiled program, loaded.

#ifndef BATON_RUNTIME_SESSION_ARTEFACT_H
#define BATON_RUNTIME_SESSION_ARTEFACT_H

#include "baton/runtime/abi.h"
#include "baton/runtime/external.h"
#include "common/Manifest.h"
#include "io/Safetensors.h"

#include <functional>
#include <span>

namespace baton {

class Artefact {
public:
  /// Refuses a damaged artefact, and one that this CPU cannot run.
  explicit Artefact(std::filesystem::path directory,
                    std::span<const BatonExternal> registered = {});

  /// The variant that is specialised for these checked inputs, or null.
  std::unique_ptr<Artefact>
  loadVariant(const std::vector<Tensor> &inputs) const;
  /// Likewise, for one rank's batch of this size.
  std::unique_ptr<Artefact> loadVariant(int64_t batch) const;
  /// The batch size that this is specialised for, if it is a variant.
  std::optional<int64_t> getVariant() const { return variant; }

  const Manifest &getManifest() const { return manifest; }
  template <typename Function = BatonFunction>
  Function getFunction(const std::string &symbol) const {
    return reinterpret_cast<Function>(getAddress(symbol));
  }
  /// Empty unless the artefact is for CUDA.
  const std::string &getPtx() const { return ptx; }
  /// One for each of the manifest's external calls.
  std::span<const BatonExternal> getExternals() const { return externals; }
  /// Throws if the program has none.
  Checkpoint openInlineWeights() const;

private:
  Artefact(const Artefact &general, int64_t batch);

  void load(const std::function<void()> &readFiles);
  void loadCode();
  BatonExternal findExternal(const Manifest::ExternalCall &call,
                             std::span<const BatonExternal> registered) const;
  void *getAddress(const std::string &symbol) const;

  std::filesystem::path directory;
  /// Both are the general artefact's, and keep their files from going away.
  std::shared_ptr<MappedFile> anchor;
  std::shared_ptr<MappedFile> inlineWeights;
  Manifest manifest;
  std::optional<int64_t> variant;
  std::string ptx;
  std::shared_ptr<void> library;
  std::vector<std::shared_ptr<void>> linked;
  std::vector<BatonExternal> externals;
};

} // namespace baton

#endif // BATON_RUNTIME_SESSION_ARTEFACT_H
