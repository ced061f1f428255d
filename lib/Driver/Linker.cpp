// Makes shared libraries with the system's C compiler, or the wheel's own lld.

#include "Linker.h"
#include "common/Interrupts.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/BinaryFormat/Magic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

#include <dlfcn.h>
#include <fstream>
#include <link.h>

using namespace mlir;
using namespace mlir::baton;

constexpr StringLiteral kOwnLinker = "baton-lld";

std::string mlir::baton::getLinker() {
  std::string linker = llvm::sys::Process::GetEnv("BATON_CC").value_or("");
  if (!linker.empty())
    return linker;
  SmallString<128> own(llvm::sys::fs::getMainExecutable(nullptr, nullptr));
  llvm::sys::path::remove_filename(own);
  llvm::sys::path::append(own, kOwnLinker);
  if (llvm::sys::fs::can_execute(own))
    return own.str().str();
  return llvm::sys::fs::can_execute(BATON_DEFAULT_CC) ? BATON_DEFAULT_CC : "cc";
}

/// What a C compiler would add. Without one there may be no `libm.so` either,
/// so these are the files that this process has loaded.
static void addSystemLibraries(SmallVectorImpl<std::string> &words) {
  words.push_back("--as-needed");
  for (const char *name : {"libm.so.6", "libc.so.6", "libgcc_s.so.1"})
    if (link_map *loaded = nullptr; void *library = dlopen(name, RTLD_LAZY))
      if (dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) == 0)
        words.push_back(loaded->l_name);
}

/// `flags` are as a C compiler takes them. `remedy` is for when the linker runs
/// and fails.
static FailureOr<std::string> link(ArrayRef<std::string> objects,
                                   ArrayRef<StringRef> flags, StringRef remedy,
                                   StringRef folder, Location loc) {
  auto fail = [&](StringRef cause, StringRef advice) {
    return emitError(loc) << "cannot link the compiled code with '"
                          << getLinker() << "'" << (cause.empty() ? "" : ": ")
                          << cause << "; " << advice;
  };
  llvm::ErrorOr<std::string> program =
      llvm::sys::findProgramByName(getLinker());
  if (!program)
    return fail("it is not on the PATH",
                "set BATON_CC to a working C compiler");
  // So that the linker is never left behind.
  auto held = ::baton::deferInterrupts();
  (void)llvm::sys::fs::create_directory(folder);
  llvm::scope_exit remove(
      [&] { (void)llvm::sys::fs::remove_directories(folder); });
  std::string library = (folder + "/linked").str();
  SmallVector<std::string> words = {*program, "-shared", "-o", library};
  words.append(flags.begin(), flags.end());
  for (auto [index, object] : llvm::enumerate(objects)) {
    words.push_back((folder + "/" + Twine(index) + ".o").str());
    std::ofstream file(words.back(), std::ios::binary);
    if (!(file << object).flush())
      return emitError(loc)
             << "cannot write " << words.back() << "; make room on its disk";
  }
  words.push_back("-Wl,--no-whole-archive");
  if (llvm::sys::path::filename(*program) == kOwnLinker)
    addSystemLibraries(words);
  else
    words.push_back("-lm");
  std::string error;
  if (llvm::sys::ExecuteAndWait(*program, llvm::to_vector_of<StringRef>(words),
                                std::nullopt, {}, 0, 0, &error) != 0)
    return fail(error, remedy);
  auto bytes = llvm::MemoryBuffer::getFile(library);
  if (!bytes)
    return fail("it wrote no library", remedy);
  return (*bytes)->getBuffer().str();
}

FailureOr<std::string> mlir::baton::linkObjects(ArrayRef<std::string> objects,
                                                StringRef folder,
                                                Location loc) {
  return link(objects, {"-nostartfiles", "-Wl,-z,defs"},
              "set BATON_CC to a working C compiler", folder, loc);
}

FailureOr<std::string>
mlir::baton::linkUserLibrary(StringRef path, StringRef folder, Location loc) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return emitError(loc) << "cannot read the library: "
                          << file.getError().message();
  std::string bytes = (*file)->getBuffer().str();
  switch (llvm::identify_magic(bytes)) {
  case llvm::file_magic::elf_shared_object:
    return bytes;
  case llvm::file_magic::elf_relocatable:
  case llvm::file_magic::archive:
    return link(bytes, {"-Wl,--whole-archive"},
                "compile it with -fPIC, or pass a shared library", folder, loc);
  default:
    return emitError(loc, "--link takes a shared library, an archive or an "
                          "object file; build one with cc -shared -fPIC");
  }
}
