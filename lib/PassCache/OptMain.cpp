// The main function of an mlir-opt that has the pass cache's flags.

#include "baton/PassCache/OptMain.h"
#include "Plan.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/StringSaver.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;
using namespace mlir::baton;
namespace cl = llvm::cl;

namespace {
struct Flags {
  cl::OptionCategory category{"Pass cache options"};
  cl::opt<std::string> directory{
      "baton-cache-dir", cl::value_desc("DIR"), cl::cat(category),
      cl::desc("Keep the results of passes in this directory")};
  cl::opt<std::string> report{
      "baton-cache-report", cl::value_desc("F.json"), cl::cat(category),
      cl::desc("Write each pass's hits, misses and time")};
  enum StorePolicy : uint8_t { Auto, Always };
  cl::opt<StorePolicy> store{
      "baton-cache-store", cl::cat(category),
      cl::desc("Which results to store"),
      cl::values(clEnumValN(Auto, "auto", "those that pay (default)"),
                 clEnumValN(Always, "always", "every pass's"))};
  cl::opt<bool> verify{"baton-cache-verify", cl::cat(category),
                       cl::desc("Rerun hits, and fail if a result differs")};
  cl::opt<bool> explain{"baton-cache-explain", cl::cat(category),
                        cl::desc("Say why each miss happened")};
  cl::opt<int64_t> shape{"baton-shape", cl::value_desc("N"), cl::cat(category),
                         cl::desc("The runtime shape that passes see")};
  cl::opt<bool> list{"baton-list-fingerprints", cl::cat(category),
                     cl::desc("Print the passes' fingerprints, and exit")};
};

/// The command line, sorted by what each flag means for the cache.
struct CommandLine {
  CommandLine(int argc, char **argv);
  void add(StringRef name, StringRef value);

  std::string pipeline, settings, printSettings;
  llvm::StringSet<> printedPasses;
  bool printsAllPasses = false;
  /// Whether some output would show that passes were skipped.
  bool needsRealRuns = false;
};
} // namespace

CommandLine::CommandLine(int argc, char **argv) {
  llvm::BumpPtrAllocator allocator;
  SmallVector<const char *> words(argv + 1, argv + argc);
  llvm::consumeError(cl::ExpansionContext(allocator, cl::TokenizeGNUCommandLine)
                         .expandResponseFiles(words));
  for (size_t i = 0; i < words.size(); ++i) {
    StringRef word = words[i];
    if (!word.starts_with("-") || word == "-")
      continue;
    auto [name, value] = word.ltrim('-').split('=');
    cl::Option *option = cl::getRegisteredOptions().lookup(name);
    if (option && option->getValueExpectedFlag() == cl::ValueRequired &&
        !word.contains('=') && i + 1 < words.size())
      value = words[++i];
    add(name, value);
  }
}

void CommandLine::add(StringRef name, StringRef value) {
  std::string flag = (name + "=" + value + "\n").str();
  if (name == "pass-pipeline" || name == "p")
    pipeline += value;
  else if (PassInfo::lookup(name) || PassPipelineInfo::lookup(name))
    pipeline += (name + "{" + value + "},").str();
  else if (name == "mlir-print-ir-before" || name == "mlir-print-ir-after")
    printedPasses.insert_range(llvm::split(value, ','));
  else if (name == "mlir-print-ir-before-all" ||
           name == "mlir-print-ir-after-all")
    printsAllPasses = true;
  else if (llvm::is_contained({"mlir-print-ir-after-change", "run-reproducer",
                               "mlir-pass-statistics", "irdl-file"},
                              name))
    needsRealRuns = true;
  else if (name.starts_with("mlir-print-") || name.starts_with("mlir-elide-") ||
           name == "mlir-pretty-debuginfo" ||
           name == "mlir-use-nameloc-as-prefix")
    printSettings += flag;
  // A plugin counts by its code, and not by its path.
  else if (!name.starts_with("baton-cache-") &&
           !name.starts_with("mlir-timing") &&
           !name.starts_with("emit-bytecode") &&
           !llvm::is_contained({"o", "baton-shape", "mlir-disable-threading",
                                "load-pass-plugin", "load-dialect-plugin"},
                               name))
    settings += flag;
}

/// The passes that have flags, and those of the pipeline, which may be a
/// plugin's.
static LogicalResult listFingerprints(const MlirOptMainConfig &config) {
  MLIRContext context;
  PassManager pm(&context, ModuleOp::getOperationName(),
                 OpPassManager::Nesting::Implicit);
  if (failed(config.setupPassPipeline(pm)))
    return failure();
  for (const auto &option : cl::getRegisteredOptions())
    if (const PassInfo *info = PassInfo::lookup(option.first))
      (void)info->addToPipeline(pm, "",
                                [](const Twine &) { return failure(); });
  std::map<std::string, PassIdentity> passes;
  forEachPass(pm, [&](Pass &pass) {
    PassIdentity identity = PassIdentity::of(pass, "", {});
    if (identity.code.origin == CodeFingerprint::Origin::Mlir)
      passes["(upstream)"].code = identity.code;
    else
      passes[getPassName(pass).str()] = identity;
  });
  constexpr std::array kOrigins = {"library", "source", "binary", "unknown"};
  for (const auto &[name, pass] : passes)
    llvm::outs() << pass.code.digest.toHex() << "  " << name << "  "
                 << kOrigins[static_cast<size_t>(pass.code.origin)]
                 << (pass.alwaysRuns.empty() ? "" : ", always runs") << "\n";
  return success();
}

static LogicalResult fail(const Twine &message) {
  llvm::errs() << message << "\n";
  return failure();
}

static LogicalResult writeReport(const PassCache &cache, StringRef path) {
  if (llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &os) {
        os << llvm::formatv("{0:2}\n", cache.getReport());
        return llvm::Error::success();
      }))
    return fail("cannot write the cache's report: " +
                toString(std::move(error)));
  return success();
}

static LogicalResult processFile(StringRef inputPath, StringRef outputPath,
                                 DialectRegistry &registry,
                                 const MlirOptMainConfig &config) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputPath, &error);
  std::unique_ptr<llvm::ToolOutputFile> output =
      input ? openOutputFile(outputPath, &error) : nullptr;
  if (!output)
    return fail(error);
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return failure();
  output->keep();
  return success();
}

LogicalResult baton::cachingOptMain(int argc, char **argv, StringRef toolName,
                                    DialectRegistry &registry,
                                    ArrayRef<StringRef> transparentPipelines) {
  Flags flags;
  registerPass([] { return createPrinterPass(); });
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, toolName, registry);
  const MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  if (flags.list)
    return listFingerprints(given);
  RuntimeShape shape;
  if (flags.shape.getNumOccurrences() > 0)
    shape = flags.shape.getValue();
  if ((flags.directory.empty() && flags.report.empty() && !flags.explain &&
       !shape) ||
      given.shouldShowDialects() || given.shouldListPasses())
    return MlirOptMain(argc, argv, inputPath, outputPath, registry);

  llvm::InitLLVM init(argc, argv);
  std::optional<uint64_t> maxBytes = Store::getDefaultMaxBytes();
  if (!maxBytes)
    return fail("BATON_CACHE_MAX_SIZE must be a size, such as 500M or 2G");
  CommandLine line(argc, argv);
  PassCacheOptions options;
  options.directory = line.needsRealRuns ? "" : flags.directory.getValue();
  options.maxBytes = *maxBytes;
  options.storeAlways = flags.store == Flags::Always;
  options.verify = flags.verify;
  options.remarksAreOff = !given.shouldEmitRemarks();
  options.settings = line.settings;
  options.printSettings = line.printSettings;
  options.isObserved = [&](StringRef pass) {
    return line.printsAllPasses || line.printedPasses.contains(pass);
  };
  PassCache cache(std::move(options));

  MlirOptMainConfig config = given;
  unsigned chunk = 0;
  config.setPassPipelineSetupFn([&](PassManager &pm) {
    if (failed(given.setupPassPipeline(pm)))
      return failure();
    cache.attach(
        pm, PassIds::fromText(pm, line.pipeline, transparentPipelines), shape,
        (llvm::sys::path::filename(inputPath) + "#" + Twine(chunk++)).str());
    return success();
  });
  LogicalResult result = processFile(inputPath, outputPath, registry, config);
  if (flags.explain)
    cache.explainMisses(llvm::errs());
  if (!flags.report.empty() && failed(writeReport(cache, flags.report)))
    return failure();
  return result;
}
