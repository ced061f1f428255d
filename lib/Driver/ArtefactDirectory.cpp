// An artefact under construction, which appears whole or not at all.

#include "ArtefactDirectory.h"
#include "ReadSource.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::baton;
namespace fs = llvm::sys::fs;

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

LogicalResult ArtefactDirectory::checkDestination() const {
  if (!fs::exists(destination))
    return success();
  std::error_code error;
  bool replaceable = true;
  for (fs::directory_iterator entry(destination, error), end;
       !error && entry != end; entry.increment(error))
    replaceable &=
        fs::exists(destination + "/" + kManifestFile) &&
        fs::exists(destination + "/" + kCodeFile) &&
        llvm::is_contained({kManifestFile, kCodeFile, kKernelsFile,
                            kWeightsFile, kVariantsFolder, kLibrariesFolder},
                           llvm::sys::path::filename(entry->path()));
  if (replaceable && !error)
    return success();
  return emitError(loc, "this exists and holds more than an artefact, so it is "
                        "not replaced; remove it or choose another name");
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
