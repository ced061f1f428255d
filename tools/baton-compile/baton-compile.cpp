// Compiles a model to an artefact.

#include "baton/Driver/Flags.h"
#include "common/Interrupts.h"
#include "common/OutputFiles.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"

#include <deque>

namespace cl = llvm::cl;
using mlir::baton::Store;

constexpr int kInvalidProgram = 1;
constexpr int kWrongUsage = 2;

static int wrongUsage(const llvm::Twine &message) {
  llvm::errs() << "baton-compile: error: " << message << "\n";
  return kWrongUsage;
}

int main(int argc, char **argv) {
  baton::handleInterrupts("baton-compile");
  llvm::InitLLVM init(argc, argv);
  mlir::baton::CompileOptions options;
  mlir::baton::PlanningOptions planning;
  cl::OptionCategory category("Options");
  cl::cat own(category);
  cl::opt<std::string> source(cl::Positional, cl::Required,
                              cl::desc("MODEL.mlir"), own);
  cl::opt<std::string> artefact("o", cl::Required,
                                cl::value_desc("MODEL.baton"),
                                cl::desc("The directory to write"), own);
  std::deque<cl::list<std::string>> valued;
  std::deque<cl::opt<bool>> switches;
  for (const auto &[name, valueName, help] : mlir::baton::getCompileFlags()) {
    if (valueName.empty())
      switches.emplace_back(llvm::StringRef(name), cl::desc(help), own);
    else
      valued.emplace_back(llvm::StringRef(name), cl::value_desc(valueName),
                          cl::desc(help), own);
  }
  // For baton-run, which predicts from the real inputs.
  cl::opt<bool> noPrediction("no-prediction", cl::Hidden);
  cl::opt<std::string> cacheDirectory(
      "cache-dir", cl::init(Store::getDefaultDirectory()),
      cl::value_desc("DIR"),
      cl::desc(
          "The pass cache (default: $BATON_CACHE_DIR, else the XDG cache)"),
      own);
  cl::opt<std::string> sharedDirectory(
      "shared-cache-dir", cl::value_desc("DIR"),
      cl::desc("A second cache, which is only read"), own);
  cl::opt<bool> noCache("no-cache",
                        cl::desc("Run every pass, and store nothing"), own);
  cl::opt<bool> explain("cache-explain", cl::desc("Say why each miss happened"),
                        own);
  cl::opt<bool> verify("cache-verify",
                       cl::desc("Rerun hits, and fail if a result differs"),
                       own);
  cl::list<std::string> dumps(
      "dump-ir", cl::CommaSeparated, cl::value_desc("PASS,..."),
      cl::desc("Print the IR before and after these passes"), own);
  cl::opt<std::string> dumpDirectory(
      "dump-dir", cl::value_desc("DIR"),
      cl::desc("Write those dumps to files instead"), own);
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "baton-compile " BATON_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(
          argc, argv,
          "Compiles an MLIR model to a pipeline that baton-run runs\n",
          &llvm::errs()))
    return kWrongUsage;

  mlir::baton::FlagValues given;
  for (cl::list<std::string> &flag : valued)
    if (!flag.empty())
      given[flag.ArgStr] = flag;
  for (cl::opt<bool> &flag : switches)
    if (flag)
      given[flag.ArgStr] = {""};
  if (std::string complaint = applyFlags(given, options, planning);
      !complaint.empty())
    return wrongUsage(complaint);
  if (artefact.empty())
    return wrongUsage("-o needs the name of a directory");
  for (const std::string &folder :
       {dumpDirectory.getValue(), noCache ? "" : cacheDirectory.getValue()})
    if (::baton::overwrites(folder, artefact.getValue()))
      return wrongUsage(folder + " lies in the artefact; choose another place");
  if (std::error_code error =
          dumpDirectory.empty()
              ? std::error_code()
              : llvm::sys::fs::create_directories(dumpDirectory))
    return wrongUsage("cannot make " + dumpDirectory + ": " + error.message());
  planning.profileDirectory = cacheDirectory;
  planning.storesProfile = !noCache;
  planning.reportsPrediction = !noPrediction;
  std::optional<uint64_t> maxBytes = Store::getDefaultMaxBytes();
  if (!maxBytes)
    return wrongUsage("BATON_CACHE_MAX_SIZE takes a size, such as 500M or 2G");

  mlir::baton::PassCacheOptions caching;
  caching.directory = noCache ? "" : cacheDirectory.getValue();
  caching.sharedDirectory = noCache ? "" : sharedDirectory.getValue();
  if (std::string complaint =
          Store::checkShared(caching.sharedDirectory, caching.directory);
      !complaint.empty())
    return wrongUsage(complaint);
  caching.maxBytes = *maxBytes;
  caching.verify = verify;
  caching.dumpedPasses = dumps;
  caching.dumpDirectory = dumpDirectory;
  mlir::baton::PassCache cache(std::move(caching));
  mlir::LogicalResult result =
      mlir::baton::compileFile(source, artefact, options, planning, cache);
  if (explain)
    cache.explainMisses(llvm::errs());
  return mlir::succeeded(result) ? 0 : kInvalidProgram;
}
