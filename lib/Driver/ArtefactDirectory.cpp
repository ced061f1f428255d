// An artefact under construction, which appears whole or not at all.

#include "ArtefactDirectory.h"
#include "ReadSource.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>

using namespace mlir;
using namespace mlir::baton;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

ArtefactDirectory::ArtefactDirectory(StringRef path, MLIRContext *context)
    : destination(path), loc(getFileLoc(path, context)) {
  (void)fs::make_absolute(destination);
  llvm::sys::path::remove_dots(destination);
  if (SmallString<128> real; !fs::real_path(destination, real))
    destination = real;
}

void ArtefactDirectory::discard() const {
  if (!scratch.empty())
    (void)fs::remove_directories(scratch);
}

LogicalResult ArtefactDirectory::check(std::error_code error) const {
  if (error)
    return emitError(loc) << "cannot write the artefact: " << error.message();
  return success();
}

/// The files and folders of the artefact in `folder`, as its manifest has them.
static llvm::StringSet<> listOwnFiles(StringRef folder) {
  auto file = llvm::MemoryBuffer::getFile(folder + "/" + kManifestFile);
  std::optional<json::Value> parsed = llvm::expectedToOptional(
      json::parse(file ? (*file)->getBuffer() : StringRef()));
  const json::Object *manifest = parsed ? parsed->getAsObject() : nullptr;
  if (!file || !fs::exists(folder + "/" + kCodeFile))
    return {};
  // What a damaged artefact certainly has.
  llvm::StringSet<> own = {kManifestFile, kCodeFile, kKernelsFile};
  if (!manifest)
    return own;
  auto add = [&](const Twine &name) { own.insert(name.str()); };
  if (const json::Array *libraries = manifest->getArray("libraries")) {
    add(kLibrariesFolder);
    for (size_t index : llvm::seq(libraries->size()))
      add(kLibrariesFolder + "/" + Twine(index) + ".so");
  }
  if (const json::Array *variants = manifest->getArray("variants")) {
    add(kVariantsFolder);
    for (const json::Value &batch : *variants) {
      std::string variant =
          (kVariantsFolder + "/" + Twine(batch.getAsInteger().value_or(0)))
              .str();
      add(variant);
      for (StringRef name : {kManifestFile, kCodeFile, kKernelsFile})
        add(variant + "/" + name);
    }
  }
  // The first release noted only which weights the code uses.
  uint64_t bytes = 0;
  std::optional<int64_t> written = manifest->getInteger("weights_bytes");
  if (written ? !fs::file_size(folder + "/" + kWeightsFile, bytes) &&
                    std::cmp_equal(bytes, *written)
              : (*file)->getBuffer().contains(R"("inline":)"))
    add(kWeightsFile);
  return own;
}

LogicalResult ArtefactDirectory::checkDestination() const {
  if (!fs::exists(destination))
    return success();
  llvm::StringSet<> own = listOwnFiles(destination);
  std::error_code error;
  std::string other;
  for (fs::recursive_directory_iterator
           entry(destination, error, /*follow_symlinks=*/false),
       end;
       !error && entry != end && other.empty(); entry.increment(error))
    if (std::string name = entry->path().substr(destination.size() + 1);
        !own.contains(name))
      other = name;
  if (other.empty() && !error)
    return success();
  InFlightDiagnostic refusal =
      emitError(loc, "this exists and holds more than an artefact, so it is "
                     "not replaced; remove it or choose another name");
  if (!other.empty())
    refusal.attachNote() << "Baton did not write its " << other;
  return refusal;
}

LogicalResult ArtefactDirectory::open() {
  auto held = ::baton::deferInterrupts();
  if (!scratch.empty())
    return success();
  if (failed(check(
          fs::create_directories(llvm::sys::path::parent_path(destination)))))
    return failure();
  // Named by hand: LLVM's unique names would replace each '%' in the path.
  SmallString<16> suffix;
  fs::createUniquePath(".%%%%%%%%", suffix, /*MakeAbsolute=*/false);
  if (failed(
          check(fs::create_directory(destination + suffix,
                                     /*IgnoreExisting=*/false, fs::all_all))))
    return failure();
  scratch = (destination + suffix).str();
  return success();
}

std::string ArtefactDirectory::getPath(const Twine &file) const {
  return (scratch + "/" + file).str();
}

LogicalResult
ArtefactDirectory::write(const Twine &file,
                         function_ref<void(raw_ostream &)> contents) {
  auto held = ::baton::deferInterrupts();
  std::string path = getPath(file);
  (void)fs::create_directories(llvm::sys::path::parent_path(path));
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (error)
    return check(error);
  contents(stream);
  stream.close();
  error = stream.error();
  stream.clear_error();
  return check(error);
}

LogicalResult ArtefactDirectory::commit() {
  auto held = ::baton::deferInterrupts();
  // The user may have put something there meanwhile.
  if (failed(checkDestination()))
    return failure();
  if (renameat2(AT_FDCWD, scratch.c_str(), AT_FDCWD, destination.c_str(),
                RENAME_EXCHANGE) == 0)
    return success();
  // There is nothing to exchange with, or the file system cannot, as NFS.
  std::string earlier = (scratch + ".old").str();
  if (fs::exists(destination) &&
      failed(check(fs::rename(destination, earlier))))
    return failure();
  if (failed(check(fs::rename(scratch, destination)))) {
    (void)fs::rename(earlier, destination);
    return failure();
  }
  scratch = earlier;
  return success();
}
