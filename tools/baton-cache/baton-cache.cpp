// Looks after the pass cache's directory.

#include "baton/PassCache/Store.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"

namespace cl = llvm::cl;
using mlir::baton::Store;

constexpr int kWrongUsage = 2;
constexpr int kFailure = 3;

static int fail(int status, const llvm::Twine &message) {
  llvm::errs() << "baton-cache: error: " << message << "\n";
  return status;
}

static std::string describe(uint64_t bytes) {
  return llvm::formatv("{0} bytes ({1:f1} MiB)", bytes,
                       static_cast<double>(bytes) / (1 << 20));
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::OptionCategory category("Options");
  cl::cat own(category);
  cl::opt<std::string> action(cl::Positional, cl::Required,
                              cl::desc("stats|prune|clear"), own);
  cl::opt<std::string> directory(
      "cache-dir", cl::init(Store::getDefaultDirectory()),
      cl::value_desc("DIR"),
      cl::desc("Default: $BATON_CACHE_DIR, else the XDG cache"), own);
  cl::opt<std::string> maxSize(
      "max-size", cl::value_desc("SIZE"),
      cl::desc("What prune keeps (default: $BATON_CACHE_MAX_SIZE, else 2G)"),
      own);
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "baton-cache " BATON_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(
          argc, argv,
          "Shows the pass cache's size, drops its least recently used "
          "entries, or empties it\n",
          &llvm::errs()))
    return kWrongUsage;

  if (action != "stats" && action != "prune" && action != "clear")
    return fail(kWrongUsage,
                "expected stats, prune or clear, not '" + action + "'");
  std::optional<uint64_t> limit = maxSize.getNumOccurrences() > 0
                                      ? Store::parseSize(maxSize)
                                      : Store::getDefaultMaxBytes();
  if (!limit)
    return fail(kWrongUsage, "--max-size and BATON_CACHE_MAX_SIZE take a size, "
                             "such as 500M or 2G");
  if (directory.empty())
    return fail(kWrongUsage, "there is no home directory; pass --cache-dir");
  if (llvm::sys::fs::exists(directory) &&
      !llvm::sys::fs::is_directory(directory))
    return fail(kWrongUsage, directory + " is not a directory");

  Store store(directory, *limit);
  uint64_t kept = action == "clear" ? 0 : *limit;
  Store::Usage usage = action == "stats" ? store.measure() : store.prune(kept);
  llvm::outs() << "directory: " << directory << "\nentries: " << usage.entries
               << "\nsize: " << describe(usage.bytes)
               << "\nlimit: " << describe(*limit) << "\n";
  if (action != "stats" && usage.bytes > kept)
    return fail(kFailure, "some entries in " + directory +
                              " cannot be removed; check its permissions");
  return 0;
}
