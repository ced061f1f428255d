// Loads an artefact's code, once it is sure that this machine can run it.

#include "core/Artefact.h"
#include "core/Error.h"
#include "core/Inputs.h"
#include "core/MappedFile.h"

#include <dlfcn.h>
#include <sys/utsname.h>

using namespace baton;

static bool hasFeature([[maybe_unused]] std::string_view name) {
#ifdef __x86_64__
#define BATON_CHECK(feature)                                                   \
  if (name == (feature))                                                       \
    return __builtin_cpu_supports(feature);
  BATON_X86_FEATURES(BATON_CHECK)
#undef BATON_CHECK
#endif
  return false;
}

static std::string readWhole(const std::filesystem::path &path, size_t bytes) {
  std::string code(MappedFile(path, "the artefact's code").getBytes());
  if (code.size() != bytes)
    throw Error(Status::InvalidInput, path.string(), ": the file has ",
                code.size(), " bytes, but was written with ", bytes,
                "; copy or compile the artefact again");
  return code;
}

Artefact::Artefact(std::filesystem::path path)
    : directory(std::move(path)),
      manifest(Manifest::read(directory / "manifest.json")) {
  auto foreign = [&](const std::string &need) {
    return Error(Status::InvalidInput, directory.string(),
                 ": the artefact was compiled for ", manifest.cpu,
                 " and needs ", need,
                 ", which this machine lacks; compile it here, or with "
                 "--target-cpu");
  };
  utsname system = {};
  if (uname(&system) == 0 && manifest.architecture != system.machine)
    throw foreign(manifest.architecture);
  for (const std::string &feature : manifest.features)
    if (!hasFeature(feature))
      throw foreign(feature);

  if (manifest.device == "cuda")
    ptx = readWhole(directory / "kernels.ptx", manifest.ptxBytes);
  // The loader would crash on a truncated library.
  std::filesystem::path code = std::filesystem::absolute(directory / "code.so");
  readWhole(code, manifest.codeBytes);
  void *handle = dlopen(code.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle)
    throw Error(Status::InvalidInput, "cannot load the artefact: ", dlerror());
  library.reset(handle, dlclose);
}

std::unique_ptr<Artefact>
Artefact::loadVariant(const std::vector<Tensor> &inputs) const {
  if (manifest.variants.empty())
    return nullptr;
  int64_t batch =
      getRankSize(manifest, inputs, manifest.batchInput, manifest.batchDim);
  if (!manifest.variants.contains(batch))
    return nullptr;
  std::filesystem::path path = directory / "variants" / std::to_string(batch);
  auto loaded = std::make_unique<Artefact>(path);
  const Manifest &own = loaded->manifest;
  if (own.sourceFingerprint != manifest.sourceFingerprint ||
      own.stages.size() != manifest.stages.size() ||
      own.width != manifest.width || own.inputs.size() != inputs.size() ||
      own.inputs[manifest.batchInput].shape.at(manifest.batchDim) != batch)
    throw Error(Status::InvalidInput, path.string(),
                ": this is not the artefact's variant for a batch of ", batch,
                "; compile the model again");
  loaded->variant = batch;
  return loaded;
}

void *Artefact::getAddress(const std::string &symbol) const {
  if (void *address = dlsym(library.get(), symbol.c_str()))
    return address;
  throw Error(Status::InvalidInput, directory.string(), ": the code has no ",
              symbol, "; compile the model again");
}
