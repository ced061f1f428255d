// The main function of an mlir-opt that has the pass cache's flags.

#include "baton/PassCache/OptMain.h"
#include "CommandLine.h"
#include "Plan.h"
#include "baton/PassCache/FingerprintedPass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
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
  cl::opt<std::string> shared{"baton-shared-cache-dir", cl::value_desc("DIR"),
                              cl::cat(category),
                              cl::desc("A second cache, which is only read")};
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
} // namespace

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
  registerCachedPass();
  auto [inputPath, outputPath] =
      registerAndParseCLIOptions(argc, argv, toolName, registry);
  const MlirOptMainConfig given = MlirOptMainConfig::createFromCLOptions();
  if (flags.list)
    return listFingerprints(given);
  RuntimeShape shape;
  if (flags.shape.getNumOccurrences() > 0)
    shape = flags.shape.getValue();
  if ((flags.directory.empty() && flags.shared.empty() &&
       flags.report.empty() && !flags.explain && !shape) ||
      given.shouldShowDialects() || given.shouldListPasses())
    return MlirOptMain(argc, argv, inputPath, outputPath, registry);

  llvm::InitLLVM init(argc, argv);
  CommandLine line(SmallVector<const char *>(argv + 1, argv + argc));
  PassCacheOptions options;
  options.directory = flags.directory;
  options.sharedDirectory = flags.shared;
  options.storeAlways = flags.store == Flags::Always;
  options.verify = flags.verify;
  if (std::string complaint = line.complete(options); !complaint.empty())
    return fail(complaint);
  options.remarksAreOff = !given.shouldEmitRemarks();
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
  if (std::string complaint = writeReport(cache, flags.report);
      !complaint.empty())
    return fail(complaint);
  return result;
}
