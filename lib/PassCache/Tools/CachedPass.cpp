// A pass that runs a pipeline through the cache, for tools that know nothing of
// it.

#include "CommandLine.h"
#include "baton/PassCache/OptMain.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::baton;
namespace cl = llvm::cl;

/// A plugin is not given the tool's flags, which passes may read all the same.
static std::optional<CommandLine> readOwnCommandLine() {
  auto file = llvm::MemoryBuffer::getFileAsStream("/proc/self/cmdline");
  if (!file)
    return std::nullopt;
  SmallVector<const char *> arguments;
  for (StringRef word :
       llvm::drop_begin(llvm::split((*file)->getBuffer(), '\0')))
    // Each ends in a null character.
    arguments.push_back(
        word.data()); // NOLINT(bugprone-suspicious-stringview-data-usage)
  return CommandLine(arguments);
}

namespace {
class CachedPass : public PassWrapper<CachedPass, OperationPass<>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CachedPass)

  CachedPass() = default;
  CachedPass(const CachedPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "baton-cached"; }
  StringRef getDescription() const override {
    return "Runs a pipeline, and skips the passes whose results are on disk";
  }

  LogicalResult
  initializeOptions(StringRef text,
                    function_ref<LogicalResult(const Twine &)> fail) override {
    if (failed(PassWrapper::initializeOptions(text, fail)))
      return failure();
    OpPassManager pm;
    std::string error;
    llvm::raw_string_ostream errors(error);
    return succeeded(build(pm, errors))
               ? success()
               : fail("in the pipeline of baton-cached: " + error);
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    if (OpPassManager pm; succeeded(build(pm, llvm::nulls())))
      pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(runCached(getOperation())))
      signalPassFailure();
  }

private:
  /// It may be written as for --pass-pipeline, or without the module around it.
  LogicalResult build(OpPassManager &pm, raw_ostream &errors) const {
    FailureOr<OpPassManager> anchored =
        parsePassPipeline(pipeline, llvm::nulls());
    bool isWrapped =
        succeeded(anchored) && anchored->getOpAnchorName() == "builtin.module";
    StringRef passes = StringRef(pipeline).trim();
    return parsePassPipeline(
        isWrapped ? passes.split('(').second.drop_back() : passes, pm, errors);
  }
  LogicalResult runCached(Operation *op);

  Option<std::string> pipeline{*this, "pipeline",
                               cl::desc("The passes to run")};
  Option<std::string> directory{
      *this, "dir",
      cl::desc("The cache (default: $BATON_CACHE_DIR, else the XDG cache)")};
  Option<std::string> shared{*this, "shared-dir",
                             cl::desc("A second cache, which is only read")};
  Option<std::string> report{
      *this, "report",
      cl::desc("A file for each pass's hits, misses and time")};
};
} // namespace

LogicalResult CachedPass::runCached(Operation *op) {
  auto fail = [&](const Twine &complaint) {
    return emitError(op->getLoc(), complaint);
  };
  if (op->getParentOp())
    return fail("baton-cached runs on the outermost op; move the nesting into "
                "its pipeline");
  PassManager pm(op->getName());
  if (failed(build(pm, llvm::errs())))
    return failure();
  std::optional<CommandLine> line = readOwnCommandLine();
  if (!line)
    return fail("baton-cached cannot read the tool's flags from "
                "/proc/self/cmdline; mount /proc");
  PassCacheOptions options;
  options.directory = directory.hasValue() ? directory.getValue()
                                           : Store::getDefaultDirectory();
  options.sharedDirectory = shared;
  if (std::string complaint = line->complete(options); !complaint.empty())
    return fail(complaint);
  PassCache cache(std::move(options));
  // It fails only in a tool that has none of those flags.
  (void)applyPassManagerCLOptions(pm);
  cache.attach(pm, PassIds::fromText(pm, pipeline));
  LogicalResult result = pm.run(op);
  std::string complaint = writeReport(cache, report);
  return complaint.empty() ? result : fail(complaint);
}

void baton::registerCachedPass() { PassRegistration<CachedPass>(); }
