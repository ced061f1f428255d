// Compiles a file to an artefact.

#include "baton/Driver/Compile.h"
#include "ArtefactDirectory.h"
#include "InlineWeights.h"
#include "NativeCode.h"
#include "Ptx.h"
#include "ReadSource.h"
#include "baton/Dialect/Program.h"
#include "baton/Transforms/Passes.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SHA256.h"
#include "llvm/TargetParser/Host.h"

#include <chrono>

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

/// Rewrites the terminal's last line; an empty `step` clears it.
static void showProgress(StringRef step) {
  if (llvm::errs().is_displayed())
    llvm::errs() << "\r\033[K" << (step.empty() ? "" : "compiling: ") << step;
}

static void printDiagnostic(const llvm::SMDiagnostic &diagnostic, void *) {
  showProgress("");
  // A line with a weight on it can be megabytes long.
  if (diagnostic.getLineContents().size() <= 240)
    return diagnostic.print(nullptr, llvm::errs());
  llvm::SMDiagnostic((diagnostic.getFilename() + ":" +
                      Twine(diagnostic.getLineNo()) + ":" +
                      Twine(diagnostic.getColumnNo() + 1))
                         .str(),
                     diagnostic.getKind(), diagnostic.getMessage())
      .print(nullptr, llvm::errs());
}

namespace {
struct PassCounter : PassInstrumentation {
  explicit PassCounter(std::atomic<int64_t> &count) : count(count) {}
  void runBeforePass(Pass *pass, Operation *op) override {
    ++count;
    if (isa<ModuleOp>(op) && !pass->getArgument().empty())
      showProgress(pass->getArgument());
  }
  std::atomic<int64_t> &count;
};

class Compilation {
public:
  Compilation(StringRef source, StringRef artefact,
              const CompileOptions &options);

  LogicalResult run(StringRef report);

private:
  LogicalResult runPasses(function_ref<void(OpPassManager &)> build);
  LogicalResult writeCode(const HostTarget &target);
  LogicalResult writeKernels(json::Object &target);
  LogicalResult writeReport(StringRef path);
  StringRef getDeviceName() const {
    return options.device == Device::Cuda ? "cuda" : "host";
  }

  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  StringRef source;
  const CompileOptions &options;
  MLIRContext context;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics{sources, &context};
  ArtefactDirectory directory;
  OwningOpRef<ModuleOp> module;
  json::Object manifest;
  std::atomic<int64_t> passesRun = 0;
};
} // namespace

Compilation::Compilation(StringRef source, StringRef artefact,
                         const CompileOptions &options)
    : source(source), options(options), directory(artefact, &context) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // Other tools' attributes are ignored; the import refuses their ops.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  sources.setDiagHandler(printDiagnostic);
}

LogicalResult
Compilation::runPasses(function_ref<void(OpPassManager &)> build) {
  auto pm = PassManager::on<ModuleOp>(&context);
  pm.addInstrumentation(std::make_unique<PassCounter>(passesRun));
  build(pm);
  return pm.run(*module);
}

static std::string sha256(StringRef bytes) {
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(bytes)),
                     /*LowerCase=*/true);
}

LogicalResult Compilation::writeKernels(json::Object &target) {
  ModuleOp kernels = getCudaKernels(*module);
  if (!kernels)
    return success();
  showProgress("PTX");
  FailureOr<std::string> ptx = emitPtx(kernels, options.cudaArch);
  if (failed(ptx))
    return failure();
  kernels.erase();
  target["cuda_arch"] = options.cudaArch;
  target["tf32"] = options.tf32;
  target["ptx_bytes"] = ptx->size();
  return directory.write(kKernelsFile, [&](raw_ostream &os) { os << *ptx; });
}

LogicalResult Compilation::writeCode(const HostTarget &target) {
  json::Object describedTarget{
      {"device", getDeviceName()},
      {"architecture", target.getMachine().getTargetTriple().getArchName()},
      {"cpu", target.getMachine().getTargetCPU()},
      {"features", json::Array(target.getRequiredFeatures())}};
  if (failed(directory.open()) || failed(writeKernels(describedTarget)))
    return failure();
  showProgress("machine code");
  FailureOr<SmallVector<char, 0>> object = emitObject(*module, target);
  if (failed(object))
    return failure();
  StringRef bytes(object->data(), object->size());
  std::string objectPath = directory.getPath("code.o");
  uint64_t codeBytes = 0;
  if (failed(
          directory.write("code.o", [&](raw_ostream &os) { os << bytes; })) ||
      failed(linkSharedLibrary(objectPath, directory.getPath(kCodeFile),
                               module->getLoc())))
    return failure();
  (void)llvm::sys::fs::remove(objectPath);
  (void)llvm::sys::fs::file_size(directory.getPath(kCodeFile), codeBytes);

  StringRef described = (*module)->getAttrOfType<StringAttr>(attr::kManifest);
  manifest = std::move(*llvm::cantFail(json::parse(described)).getAsObject());
  manifest["code_bytes"] = codeBytes;
  manifest["target"] = std::move(describedTarget);
  manifest["fingerprints"] =
      json::Object{{"source", sha256(sources.getMemoryBuffer(1)->getBuffer())},
                   {"object", sha256(bytes)}};
  return directory.write(kManifestFile, [&](raw_ostream &os) {
    os << llvm::formatv("{0:1}\n", json::Value(json::Object(manifest)));
  });
}

LogicalResult Compilation::writeReport(StringRef path) {
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  json::Value report = json::Object{
      {"ranks", manifest.getArray("stages")->size()},
      {"microbatches", manifest["microbatches"]},
      {"device", getDeviceName()},
      {"compile_seconds", elapsed.count()},
      {"cache", json::Object{{"hits", 0}, {"misses", passesRun.load()}}}};
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  if (!error) {
    stream << llvm::formatv("{0:2}\n", report);
    stream.flush();
    error = stream.error();
    stream.clear_error();
  }
  if (error)
    return emitError(getFileLoc(path, &context))
           << "cannot write the report: " << error.message();
  return success();
}

LogicalResult Compilation::run(StringRef report) {
  // A GPU's host only launches kernels, and is often another machine.
  StringRef cpu = options.targetCpu;
  if (cpu.empty() && options.device == Device::Cuda)
    cpu = llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? "x86-64"
                                                              : "generic";
  FailureOr<HostTarget> target =
      HostTarget::get(cpu, getFileLoc(source, &context));
  if (failed(target) || failed(directory.checkDestination()))
    return failure();
  showProgress("parsing");
  module = readSource(source, sources, &context);
  if (!module || failed(runPasses([&](OpPassManager &pm) {
        pm.addPass(createImportPass({options.entry}));
      })))
    return failure();
  InlineWeights weights = takeInlineWeights(*module);
  if (failed(
          runPasses([&](OpPassManager &pm) { buildPipeline(pm, options); })) ||
      failed(writeCode(*target)))
    return failure();
  if (!weights.empty() &&
      failed(directory.write(kWeightsFile, [&](raw_ostream &os) {
        writeSafetensors(weights, os);
      })))
    return failure();
  if (!report.empty() && failed(writeReport(report)))
    return failure();
  return directory.commit();
}

LogicalResult baton::compileFile(StringRef source, StringRef artefact,
                                 StringRef report,
                                 const CompileOptions &options) {
  LogicalResult result = Compilation(source, artefact, options).run(report);
  showProgress("");
  return result;
}
