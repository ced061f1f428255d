// Loads an artefact's code, once it is sure that this machine can run it.

#include "session/Artefact.h"
#include "common/Error.h"
#include "common/MappedFile.h"
#include "session/Inputs.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

using namespace baton;

constexpr std::string_view kWeightsFile = "weights.safetensors";

static bool hasFeature([[maybe_unused]] std::string_view name) {
#ifdef __x86_64__
#define BATON_CHECK(feature)                                                   \
  if (name == (feature))                                                       \
    return __builtin_cpu_supports(feature);
  BATON_X86_FEATURES(BATON_CHECK)
#undef BATON_CHECK
  // Linux wants to be asked, with ARCH_REQ_XCOMP_PERM for XFEATURE_XTILEDATA.
  constexpr int kRequest = 0x1023, kTileData = 18;
  if (name == "amx-bf16")
    return syscall(SYS_arch_prctl, kRequest, kTileData) == 0;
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

static std::shared_ptr<void> loadLibrary(const std::filesystem::path &path,
                                         size_t bytes) {
  // The loader would crash on a truncated library.
  readWhole(path, bytes);
  // It would also reuse one that it has by this name, though the file has been
  // replaced since. So the name spells out the inode.
  struct stat file = {};
  stat(path.c_str(), &file);
  std::string name = std::filesystem::absolute(path).parent_path();
  for (auto bits = file.st_ino; bits > 0; bits /= 2)
    name += bits % 2 ? "/." : "/";
  void *handle = dlopen((name + "/" + path.filename().string()).c_str(),
                        RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    std::string cause = dlerror();
    throw Error(Status::InvalidInput, path.string(), ": cannot load it: ",
                cause.starts_with(name) ? cause.substr(name.size() + 1)
                                        : cause);
  }
  return {handle, dlclose};
}

/// dlsym also searches the libraries that this one needs, such as libm.
static void *findOwnSymbol(void *library, const std::string &name) {
  void *address = dlsym(library, name.c_str());
  Dl_info symbol{};
  link_map *own = nullptr;
  return address && dladdr(address, &symbol) &&
                 dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&own)) ==
                     0 &&
                 std::string_view(symbol.dli_fname) == own->l_name
             ? address
             : nullptr;
}

/// A compile swaps the whole folder, so files that were all read while one
/// manifest was in place belong together.
void Artefact::load(const std::function<void()> &readFiles) {
  try {
    manifest = Manifest::read(directory / "manifest.json");
    readFiles();
    if (!anchor->isReplaced())
      return;
  } catch (const Error &) {
    if (!anchor->isReplaced())
      throw;
  }
  throw Error(Status::RunFailure, directory.string(),
              ": the artefact was replaced while it was being loaded; load it "
              "again");
}

Artefact::Artefact(std::filesystem::path path,
                   std::span<const BatonExternal> registered)
    : directory(std::move(path)),
      anchor(std::make_shared<MappedFile>(directory / "manifest.json",
                                          "the artefact's manifest")) {
  load([&] {
    loadCode();
    for (const Manifest::Library &each : manifest.libraries)
      linked.push_back(loadLibrary(
          directory / "libraries" / concat(linked.size(), ".so"), each.bytes));
    if (!manifest.listWeights(Manifest::Port::Source::Inline).empty())
      inlineWeights =
          std::make_shared<MappedFile>(directory / kWeightsFile, "the weights");
  });
  for (const Manifest::ExternalCall &call : manifest.externalCalls)
    externals.push_back(findExternal(call, registered));
}

Artefact::Artefact(const Artefact &general, int64_t batch)
    : directory(general.directory / "variants" / std::to_string(batch)),
      anchor(general.anchor), inlineWeights(general.inlineWeights),
      variant(batch), linked(general.linked) {
  load([&] {
    const Manifest &other = general.manifest;
    if (manifest.sourceFingerprint != other.sourceFingerprint ||
        manifest.stages.size() != other.stages.size() ||
        manifest.width != other.width ||
        manifest.inputs.size() != other.inputs.size() ||
        manifest.inputs[other.batchInput].shape.at(other.batchDim) != batch)
      throw Error(Status::InvalidInput, directory.string(),
                  ": this is not the artefact's variant for a batch of ", batch,
                  "; compile the model again");
    loadCode();
  });
  for (const Manifest::ExternalCall &call : manifest.externalCalls)
    externals.push_back(findExternal(call, general.externals));
}

Checkpoint Artefact::openInlineWeights() const {
  return {(variant ? directory.parent_path().parent_path() : directory) /
              kWeightsFile,
          inlineWeights};
}

BatonExternal
Artefact::findExternal(const Manifest::ExternalCall &call,
                       std::span<const BatonExternal> registered) const {
  const char *name = call.function.c_str();
  for (const BatonExternal &external : registered)
    if (external.name == call.function)
      return {name, external.function, external.context};
  for (const std::shared_ptr<void> &each : linked)
    if (void *address = findOwnSymbol(each.get(), call.function))
      return {name, reinterpret_cast<BatonExternalFunction>(address), nullptr};
  throw Error(Status::InvalidInput, manifest.sites[call.site].location, ": @",
              name,
              " is only declared, and no linked library exports it; define it "
              "in the program, compile with --link, or register it by name");
}

void Artefact::loadCode() {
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
  library = loadLibrary(directory / "code.so", manifest.codeBytes);
}

std::unique_ptr<Artefact>
Artefact::loadVariant(const std::vector<Tensor> &inputs) const {
  return manifest.variants.empty()
             ? nullptr
             : loadVariant(getRankSize(manifest, inputs, manifest.batchInput,
                                       manifest.batchDim));
}

std::unique_ptr<Artefact> Artefact::loadVariant(int64_t batch) const {
  return std::unique_ptr<Artefact>(
      manifest.variants.contains(batch) ? new Artefact(*this, batch) : nullptr);
}

void *Artefact::getAddress(const std::string &symbol) const {
  if (void *address = dlsym(library.get(), symbol.c_str()))
    return address;
  throw Error(Status::InvalidInput, directory.string(), ": the code has no ",
              symbol, "; compile the model again");
}
