// Compiles a model to an artefact.

#include "baton/Dialect/Program.h"
#include "baton/Driver/Compile.h"
#include "support/Interrupts.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/Regex.h"

#include <set>

namespace cl = llvm::cl;
using mlir::baton::Store;

constexpr int kInvalidProgram = 1;
constexpr int kWrongUsage = 2;
constexpr size_t kMaxVariants = 64;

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
  cl::opt<unsigned, true> stages(
      "stages", cl::location(options.stages), cl::value_desc("S"),
      cl::desc("Pipeline stages (default: the program's, else 1)"), own);
  cl::opt<unsigned, true> width(
      "width", cl::location(options.width), cl::value_desc("W"),
      cl::desc("Ranks per stage (default: the program's, else 1)"), own);
  cl::opt<unsigned, true> chain(
      "chain", cl::location(options.scheduling.chain), cl::value_desc("N"),
      cl::desc("Micro-batches that take turns at yields (default: 2)"), own);
  cl::opt<std::string, true> schedule(
      "schedule", cl::location(options.scheduling.schedule),
      cl::value_desc("NAME"),
      cl::desc("The active yield schedule (default: default)"), own);
  cl::opt<std::string> chainStreams(
      "chain-streams", cl::init("shared"), cl::value_desc("shared|member"),
      cl::desc(
          "On a GPU, one stream for a chain (default) or one for each member"),
      own);
  cl::opt<int, true> prefetch(
      "prefetch", cl::location(options.scheduling.prefetch),
      cl::value_desc("D"),
      cl::desc("Post receives so many micro-batches ahead (default: a wave)"),
      own);
  cl::opt<bool> noOverlap(
      "no-overlap",
      cl::desc("Wait for each transfer as early as cannot deadlock"), own);
  cl::opt<std::string> microbatches(
      "microbatches", cl::init("1"), cl::value_desc("M|auto"),
      cl::desc("Micro-batches; need not divide the batch (default: 1)"), own);
  cl::opt<std::string, true> profile(
      "profile", cl::location(planning.profile), cl::value_desc("F.json"),
      cl::desc("The machine or cluster to plan for (default: this machine)"),
      own);
  cl::opt<std::string, true> timeline(
      "timeline", cl::location(planning.timeline), cl::value_desc("F.svg"),
      cl::desc("Draw the predicted schedule"), own);
  // For baton-run, which predicts from the real inputs.
  cl::opt<bool> noPrediction("no-prediction", cl::Hidden);
  cl::opt<std::string, true> batch(
      "batch", cl::location(options.batch), cl::value_desc("I:D"),
      cl::desc("The batch is dimension D of input I (default: 0:0)"), own);
  cl::opt<std::string, true> entry(
      "entry", cl::location(options.entry), cl::value_desc("NAME"),
      cl::desc("The function to run (default: the only public one, else main "
               "or forward)"),
      own);
  cl::opt<std::string> device(
      "device", cl::init("host"), cl::value_desc("host|cuda"),
      cl::desc("Where to compute (default: host)"), own);
  cl::opt<std::string, true> cudaArch(
      "cuda-arch", cl::location(options.cudaArch), cl::value_desc("sm_XX"),
      cl::desc("The oldest GPU to run on (default: sm_80)"), own);
  cl::opt<bool, true> tf32(
      "tf32", cl::location(options.tf32),
      cl::desc("Let a GPU round the factors of f32 GEMMs to TF32"), own);
  cl::opt<std::string, true> targetCpu(
      "target-cpu", cl::location(options.targetCpu), cl::value_desc("NAME"),
      cl::desc("The CPU to compile for (default: this one)"), own);
  cl::list<int64_t> specialize(
      "specialize", cl::CommaSeparated, cl::value_desc("N,..."),
      cl::desc("For a ? batch, add a variant for each of these sizes"), own);
  cl::opt<std::string> budget(
      "memory-budget", cl::value_desc("200M"),
      cl::desc("Device memory per rank (default: no limit)"), own);
  cl::opt<std::string> cacheDirectory(
      "cache-dir", cl::init(Store::getDefaultDirectory()),
      cl::value_desc("DIR"),
      cl::desc(
          "The pass cache (default: $BATON_CACHE_DIR, else the XDG cache)"),
      own);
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
  cl::opt<std::string, true> report(
      "report", cl::location(planning.report), cl::value_desc("F.json"),
      cl::desc("Write the plan, its predicted time and the cache's hits"), own);
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << "baton-compile " BATON_VERSION "\n"; });
  if (!cl::ParseCommandLineOptions(
          argc, argv,
          "Compiles an MLIR model to a pipeline that baton-run runs\n",
          &llvm::errs()))
    return kWrongUsage;

  if (stages.getNumOccurrences() > 0 && options.stages == 0)
    return wrongUsage("--stages must be at least 1");
  planning.choosesMicrobatches = microbatches == "auto";
  if (!planning.choosesMicrobatches &&
      llvm::StringRef(microbatches).getAsInteger(10, options.microbatches))
    return wrongUsage("--microbatches takes a number or auto, not '" +
                      microbatches + "'");
  if (options.microbatches == 0)
    return wrongUsage("--microbatches must be at least 1");
  planning.choosesChain =
      planning.choosesMicrobatches && chain.getNumOccurrences() == 0;
  planning.choosesPrefetch =
      planning.choosesMicrobatches && prefetch.getNumOccurrences() == 0;
  planning.profileDirectory = cacheDirectory;
  planning.storesProfile = !noCache;
  planning.reportsPrediction = !noPrediction;
  if (!llvm::Regex("^[0-9]{1,9}:[0-9]{1,9}$").match(options.batch))
    return wrongUsage("--batch takes INPUT:DIMENSION, such as 0:1, not '" +
                      options.batch + "'");
  if (width.getNumOccurrences() > 0 && options.width == 0)
    return wrongUsage("--width must be at least 1");
  if (chain < 1 || chain > mlir::baton::kMaxChain)
    return wrongUsage("--chain takes from 1 to " +
                      llvm::Twine(mlir::baton::kMaxChain));
  if (prefetch.getNumOccurrences() > 0 &&
      (prefetch < 0 || prefetch > mlir::baton::kMaxChain))
    return wrongUsage("--prefetch takes from 0 to " +
                      llvm::Twine(mlir::baton::kMaxChain));
  if (chainStreams != "shared" && chainStreams != "member")
    return wrongUsage("--chain-streams takes shared or member, not '" +
                      chainStreams + "'");
  options.scheduling.memberStreams = chainStreams == "member";
  options.scheduling.overlap = !noOverlap;
  if (device == "cuda")
    options.device = mlir::baton::Device::Cuda;
  else if (device != "host")
    return wrongUsage("--device takes host or cuda, not '" + device + "'");
  else if (cudaArch.getNumOccurrences() > 0 || options.tf32)
    return wrongUsage("--cuda-arch and --tf32 need --device cuda");
  if (!llvm::Regex("^sm_([89]|1[0-9])[0-9][af]?$").match(options.cudaArch))
    return wrongUsage("--cuda-arch takes sm_80 or later, not '" +
                      options.cudaArch + "'");
  if (artefact.empty())
    return wrongUsage("-o needs the name of a directory");
  std::set<int64_t> sizes(specialize.begin(), specialize.end());
  if (sizes.size() > kMaxVariants ||
      (!sizes.empty() && (*sizes.begin() < 1 || *sizes.rbegin() > INT32_MAX)))
    return wrongUsage("--specialize takes up to " + llvm::Twine(kMaxVariants) +
                      " batch sizes, each from 1 to " + llvm::Twine(INT32_MAX));
  options.specialize.assign(sizes.begin(), sizes.end());
  if (budget.getNumOccurrences() > 0) {
    options.memoryBudget = Store::parseSize(budget).value_or(0);
    if (options.memoryBudget <= 0)
      return wrongUsage("--memory-budget takes a size, such as 200M, not '" +
                        budget + "'");
  }
  std::optional<uint64_t> maxBytes = Store::getDefaultMaxBytes();
  if (!maxBytes)
    return wrongUsage("BATON_CACHE_MAX_SIZE takes a size, such as 500M or 2G");

  mlir::baton::PassCacheOptions caching;
  caching.directory = noCache ? "" : cacheDirectory.getValue();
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
