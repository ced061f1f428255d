// Compiles a program to an artefact.

#include "baton/Driver/Compile.h"
#include "ArtefactDirectory.h"
#include "InlineWeights.h"
#include "Linker.h"
#include "NativeCode.h"
#include "PlanTable.h"
#include "Planner.h"
#include "Ptx.h"
#include "ReadSource.h"
#include "SplitTable.h"
#include "Terminal.h"
#include "baton/Analysis/Cost.h"
#include "baton/Distribute/Staging.h"
#include "baton/Import/Import.h"
#include "baton/Import/TmTensor.h"
#include "baton/Transforms/Passes.h"
#include "common/OutputFiles.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Verifier.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"
#include "llvm/TargetParser/Host.h"

#include <chrono>
#include <cmath>
#include <sys/syscall.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

namespace {
struct Source {
  StringRef name;
  MLIRContext &context;
  /// Gives a module to keep, and the digest of its bytes.
  function_ref<OwningOpRef<ModuleOp>(Digest &)> read;
  /// Whether progress and the plan are printed.
  bool isVerbose;
};

class Compilation {
public:
  Compilation(const Source &source, StringRef artefact,
              const CompileOptions &options, const PlanningOptions &planning,
              PassCache &cache);

  LogicalResult run();

private:
  FailureOr<InlineWeights> readProgram();
  LogicalResult runPasses(ModuleOp module, StringRef part, RuntimeShape shape,
                          function_ref<void(OpPassManager &)> build);
  LogicalResult writeVariant(RuntimeShape shape);
  LogicalResult writeKernels(ModuleOp module, StringRef folder,
                             json::Object &target);
  LogicalResult writeLibraries();
  LogicalResult loadProfile();
  LogicalResult schedule();
  void predict();
  std::string makeReport();
  LogicalResult checkPaths() const;
  LogicalResult writeWeights(const InlineWeights &weights);
  LogicalResult writeFiles();
  void show(StringRef step) const {
    if (source.isVerbose)
      showProgress(step);
  }
  bool isOutlined() const { return (*program)->hasAttr(attr::kOutlined); }
  bool makesPlan() const {
    return planning.choosesMicrobatches || planning.ranks > 0 ||
           !planning.profile.empty();
  }
  StringRef getDeviceName() const {
    return options.device == Device::Cuda ? "cuda" : "host";
  }

  std::chrono::steady_clock::time_point start =
      std::chrono::steady_clock::now();
  const Source &source;
  CompileOptions options;
  const PlanningOptions &planning;
  PassCache &cache;
  MLIRContext &context = source.context;
  ArtefactDirectory directory;
  std::string cpu;
  json::Object describedTarget;
  json::Array libraries;
  uint64_t weightsBytes = 0;
  Digest sourceDigest;
  /// Up to the last pass that does not depend on the shape.
  OwningOpRef<ModuleOp> program;
  /// Of the variant that was written last, which is the general one.
  json::Object manifest;
  std::optional<::baton::Profile> profile;
  ::baton::Workload workload;
  ::baton::Plan plan;
  std::chrono::duration<double> planTime{};
  std::optional<::baton::Prediction> prediction;
};
} // namespace

/// A sandbox may show the CPU's tiles, and yet not let a process use them.
static bool isAmxWithheld() {
#ifdef __x86_64__
  // Linux's ARCH_GET_XCOMP_SUPP and XFEATURE_XTILEDATA.
  constexpr int kGetSupported = 0x1021, kTileData = 18;
  uint64_t supported = 0;
  return llvm::sys::getHostCPUFeatures().lookup("amx-tile") &&
         (syscall(SYS_arch_prctl, kGetSupported, &supported) != 0 ||
          (supported >> kTileData & 1) == 0);
#else
  return false;
#endif
}

Compilation::Compilation(const Source &source, StringRef artefact,
                         const CompileOptions &options,
                         const PlanningOptions &planning, PassCache &cache)
    : source(source), options(options), planning(planning), cache(cache),
      directory(artefact, &context), cpu(this->options.targetCpu) {
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  // A GPU's host only launches kernels, and is often another machine.
  if (cpu.empty() && options.device == Device::Cuda)
    cpu = llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? "x86-64"
                                                              : "generic";
  if ((cpu.empty() || cpu == "native") && isAmxWithheld())
    this->options.targetCpu = cpu = "native,-amx-tile";
}

/// Such a program has its schedule, which the options may only repeat.
static LogicalResult checkOutlined(ModuleOp module,
                                   const CompileOptions &options,
                                   const PlanningOptions &planning) {
  if (!isStaged(module) || !module->hasAttr(attr::kPacing) ||
      !module->hasAttr(attr::kOutputs))
    return emitError(
        module.getLoc(),
        "the program is marked baton.outlined, but has lost its schedule; keep "
        "the attributes that baton-outline-segments gave it");
  for (auto global : module.getOps<ml_program::GlobalOp>())
    if (auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(
            global.getValueAttr());
        resource &&
        (!resource.getRawHandle().getBlob() ||
         std::ssize(resource.getData()) != getStaticBytes(resource.getType())))
      return emitError(global.getLoc()) << "the data of dense_resource<"
                                        << resource.getRawHandle().getKey()
                                        << "> is not in the file; print the "
                                           "program again with its resources";
  MicrobatchesAttr split = getMicrobatches(module);
  int64_t wanted = options.microbatches;
  if (split) {
    int64_t batch =
        getInputTypes(module)[split.getInput()].getDimSize(split.getDim());
    wanted = ShapedType::isStatic(batch) ? std::min(wanted, batch) : wanted;
  }
  auto budget = module->getAttrOfType<IntegerAttr>(attr::kMemoryBudget);
  for (auto [flag, differs] : std::initializer_list<std::pair<StringRef, bool>>{
           {"--ranks", planning.ranks > 0},
           {"--stages",
            options.stages > 0 && options.stages != getMeshStages(module)},
           {"--width", options.width > 0 &&
                           options.width != getMeshWidth(module).value_or(1)},
           {"--microbatches",
            planning.choosesMicrobatches ||
                (wanted > 1 && (!split || split.getCount() != wanted))},
           {"--memory-budget",
            options.memoryBudget > 0 &&
                (!budget || budget.getInt() != options.memoryBudget)},
           {"--no-overlap",
            !options.scheduling.overlap && getPacing(module).getOverlaps()},
       })
    if (differs)
      return emitError(module.getLoc())
             << "the program's segments are outlined, so its schedule is "
                "final; leave out "
             << flag
             << ", or give it to the passes before baton-outline-segments";
  return success();
}

/// The weights leave before the cache sees the program, so no key has them.
FailureOr<InlineWeights> Compilation::readProgram() {
  show("parsing");
  program = source.read(sourceDigest);
  if (!program)
    return failure();
  auto pm = PassManager::on<ModuleOp>(&context);
  if (!isOutlined())
    addWeightExtraction(pm, options.entry, options.width,
                        /*admitsForeign=*/false);
  else if (succeeded(checkOutlined(*program, options, planning)))
    pm.addPass(createCallSegmentsPass());
  else
    return failure();
  if (failed(pm.run(*program)))
    return failure();
  return takeInlineWeights(*program);
}

LogicalResult
Compilation::runPasses(ModuleOp module, StringRef part, RuntimeShape shape,
                       function_ref<void(OpPassManager &)> build) {
  auto pm = PassManager::on<ModuleOp>(&context);
  build(pm);
  if (source.isVerbose)
    showProgress(pm);
  cache.attach(pm, PassIds::fromOptions(pm), shape,
               (llvm::sys::path::filename(source.name) + ":" + part).str());
  return pm.run(module);
}

LogicalResult Compilation::writeKernels(ModuleOp module, StringRef folder,
                                        json::Object &target) {
  ModuleOp kernels = getCudaKernels(module);
  if (!kernels)
    return success();
  show("PTX");
  FailureOr<std::string> ptx = emitPtx(kernels, options.cudaArch, cache);
  if (failed(ptx))
    return failure();
  kernels.erase();
  target["cuda_arch"] = options.cudaArch;
  target["tf32"] = options.tf32;
  target["ptx_bytes"] = ptx->size();
  return directory.write(folder + kKernelsFile,
                         [&](raw_ostream &os) { os << *ptx; });
}

/// An exporter names the submodule that a line of Python ran in.
static std::string describeName(LocationAttr loc) {
  auto named = loc.findInstanceOf<NameLoc>();
  return named && isa<FileLineColLoc>(named.getChildLoc())
             ? (" (in " + named.getName().strref() + ")").str()
             : "";
}

static json::Object takeManifest(ModuleOp module) {
  StringRef text = cast<StringAttr>(module->removeAttr(attr::kManifest));
  json::Object manifest =
      std::move(*llvm::cantFail(json::parse(text)).getAsObject());
  for (auto [site, loc] :
       llvm::zip(*manifest.getArray("sites"),
                 cast<ArrayAttr>(module->removeAttr(attr::kSites)))) {
    std::string place = "<unknown>";
    if (auto file = cast<LocationAttr>(loc).findInstanceOf<FileLineColLoc>())
      place = llvm::formatv("{0}:{1}:{2}", file.getFilename().strref(),
                            file.getLine(), file.getColumn());
    (*site.getAsObject())["location"] =
        json::fixUTF8(place + describeName(cast<LocationAttr>(loc)));
  }
  return manifest;
}

static bool usesAmx(ModuleOp module) {
  return module
      .walk([](LLVM::CallIntrinsicOp call) {
        return WalkResult(failure(call.getIntrin() == "llvm.x86.ldtilecfg"));
      })
      .wasInterrupted();
}

LogicalResult Compilation::writeVariant(RuntimeShape shape) {
  std::string folder =
      shape ? (kVariantsFolder + "/" + Twine(*shape) + "/").str() : "";
  OwningOpRef<ModuleOp> module = program->clone();
  json::Object target = describedTarget;
  if (failed(runPasses(*module, shape ? "variant" : "general", shape,
                       [&](OpPassManager &pm) { addCodegen(pm, options); })) ||
      failed(directory.open()) || failed(writeKernels(*module, folder, target)))
    return failure();
  manifest = takeManifest(*module);
  if (usesAmx(*module))
    target.getArray("features")->push_back("amx-bf16");
  show("machine code");
  FailureOr<std::string> code =
      emitLibrary(*module, cpu, directory.getPath("objects"), cache);
  if (failed(code) ||
      failed(directory.write(folder + kCodeFile,
                             [&](raw_ostream &os) { os << *code; })))
    return failure();

  manifest["code_bytes"] = code->size();
  if (weightsBytes > 0)
    manifest["weights_bytes"] = weightsBytes;
  manifest["target"] = std::move(target);
  if (!libraries.empty())
    manifest["libraries"] = json::Array(libraries);
  manifest["fingerprints"] = json::Object{
      {"source", sourceDigest.toHex()},
      {"schedule", hashOperation(*program).value_or(Digest()).toHex()},
      {"object", Digest::of(*code).toHex()}};
  if (!shape && !options.specialize.empty()) {
    InputDim batch = *findBatch(*program, options.batch);
    manifest["variants"] = json::Array(options.specialize);
    manifest["batch"] =
        json::Object{{"input", batch.input}, {"dim", batch.dim}};
  }
  return directory.write(folder + kManifestFile, [&](raw_ostream &os) {
    os << llvm::formatv("{0:1}\n", json::Value(json::Object(manifest)));
  });
}

LogicalResult Compilation::writeLibraries() {
  for (const std::string &path : options.libraries) {
    if (failed(directory.open()))
      return failure();
    FailureOr<std::string> library = linkUserLibrary(
        path, directory.getPath("objects"), getFileLoc(path, &context));
    if (failed(library) ||
        failed(directory.write(kLibrariesFolder + "/" +
                                   Twine(libraries.size()) + ".so",
                               [&](raw_ostream &os) { os << *library; })))
      return failure();
    libraries.push_back(
        json::Object{{"bytes", library->size()},
                     {"fingerprint", Digest::of(*library).toHex()}});
  }
  return success();
}

/// Measuring takes a moment, so only a compile that needs a profile has one.
LogicalResult Compilation::loadProfile() {
  std::string error;
  if (!planning.profile.empty())
    profile = ::baton::readProfile(planning.profile, error);
  else if (makesPlan() || !planning.timeline.empty() ||
           (!planning.report.empty() && planning.reportsPrediction))
    profile = ::baton::getLocalProfile(options.device == Device::Cuda,
                                       planning.profileDirectory,
                                       planning.storesProfile);
  if (error.empty())
    return success();
  return emitError(getFileLoc(planning.profile, &context),
                   StringRef(error).drop_front(planning.profile.size() + 2));
}

LogicalResult Compilation::schedule() {
  if (isOutlined()) {
    if (MicrobatchesAttr split = getMicrobatches(*program))
      options.batch =
          llvm::formatv("{0}:{1}", split.getInput(), split.getDim());
    return success();
  }
  // Otherwise the artefact is the same on every machine.
  bool plans = makesPlan();
  // Attention is shorter than its all-reduce where an MLP is longer, and it
  // takes many members to even that out. A pipeline fills with a wave at a
  // time.
  if (planning.lengthensChain && options.width > 1 &&
      !isSplitOverRanks(*program))
    options.scheduling.chain = std::clamp(
        options.microbatches / (options.stages > 1 ? 2 * options.stages : 1),
        2U, 8U);
  if (failed(runPasses(*program, "shared", {}, [&](OpPassManager &pm) {
        addNormalization(pm);
        if (!plans)
          addScheduling(pm, options);
      })))
    return failure();
  if (!plans)
    return success();
  auto begin = std::chrono::steady_clock::now();
  options = choosePlan(
      *program, options, planning, *profile,
      [&](ModuleOp trial, function_ref<void(OpPassManager &)> build) {
        ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
        return runPasses(trial, "trial", {}, build);
      });
  planTime = std::chrono::steady_clock::now() - begin;
  if (failed(runPasses(*program, "planned", {},
                       [&](OpPassManager &pm) { addScheduling(pm, options); })))
    return failure();
  int64_t ranks =
      getMeshStages(*program).value_or(1) * getMeshWidth(*program).value_or(1);
  if (planning.ranks > 0 && ranks != planning.ranks)
    return emitError(program->getLoc())
           << "the program's own stages and width make " << ranks
           << " ranks, not " << planning.ranks << "; change --ranks";
  return success();
}

void Compilation::predict() {
  PacingAttr pacing = getPacing(*program);
  plan = {1,
          1,
          pacing.getChain(),
          pacing.getPrefetch(),
          pacing.getOverlaps(),
          profile->shareCores(std::ssize(workload.stages) * workload.width)};
  if (auto split = getMicrobatches(*program)) {
    plan.batch = static_cast<int64_t>(estimateElements(
        getInputTypes(*program)[split.getInput()].getDimSize(split.getDim())));
    plan.microbatches = std::min(split.getCount(), plan.batch);
  }
  prediction = ::baton::predict(workload, plan, *profile);
}

std::string Compilation::makeReport() {
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  PacingAttr pacing = getPacing(*program);
  double launches = 0;
  double memory = 0;
  for (const ::baton::Workload::Stage &stage : workload.stages) {
    memory = std::max(memory, stage.fixedBytes + stage.workingBytes);
    for (const ::baton::Workload::Step &step : stage.steps)
      launches += step.launches;
  }
  json::Object report{{"ranks", std::ssize(*manifest.getArray("stages")) *
                                    getMeshWidth(*program).value_or(1)},
                      {"microbatches", manifest["microbatches"]},
                      {"chain", pacing.getChain()},
                      {"prefetch", pacing.getPrefetch()},
                      {"device", getDeviceName()},
                      {"launches", std::llround(launches)},
                      {"bytes_moved", std::llround(workload.movedBytes)},
                      {"planned_bytes", std::llround(memory)},
                      {"compile_seconds", elapsed.count()},
                      {"plan_seconds", planTime.count()},
                      {"cache", cache.getReport()}};
  SplitTable(*program, workload, profile).addTo(report);
  if (prediction && std::isfinite(prediction->seconds)) {
    report["predicted_seconds"] = prediction->seconds;
    report["profile"] = llvm::cantFail(json::parse(profile->toJson()));
  }
  return llvm::formatv("{0:2}\n", json::Value(std::move(report)));
}

LogicalResult Compilation::checkPaths() const {
  SmallVector<StringRef> taken = {directory.getDestination(), source.name,
                                  planning.profile};
  llvm::append_range(taken, options.libraries);
  for (StringRef output :
       {StringRef(planning.report), StringRef(planning.timeline)}) {
    for (StringRef other : taken)
      if (output != "-" && ::baton::overwrites(output.str(), other.str()))
        return emitError(getFileLoc(output, &context))
               << "writing this would change " << other
               << ", which the compile reads or writes too; choose another "
                  "place for it";
    taken.push_back(output);
  }
  return directory.checkDestination();
}

LogicalResult Compilation::writeWeights(const InlineWeights &weights) {
  if (weights.empty())
    return success();
  if (failed(directory.open()))
    return failure();
  return directory.write(kWeightsFile, [&](raw_ostream &os) {
    writeSafetensors(weights, os);
    weightsBytes = os.tell();
  });
}

/// The report and the timeline appear only if the artefact does.
LogicalResult Compilation::writeFiles() {
  ::baton::OutputFiles files;
  auto write = [&](StringRef path, StringRef role,
                   StringRef text) -> LogicalResult {
    if (path == "-")
      llvm::outs() << text;
    else if (std::optional<std::string> cause =
                 files.tryWrite(path.str(), text))
      return emitError(getFileLoc(path, &context))
             << "cannot write the " << role << ": " << *cause;
    return success();
  };
  if (!planning.timeline.empty()) {
    std::string title =
        json::fixUTF8(llvm::sys::path::filename(source.name)) + ", predicted";
    if (failed(write(planning.timeline, "timeline",
                     ::baton::drawTimeline(prediction->spans, title))))
      return failure();
  }
  if ((!planning.report.empty() &&
       failed(write(planning.report, "report", makeReport()))) ||
      failed(directory.commit()))
    return failure();
  if (std::optional<std::string> cause = files.tryCommit())
    return emitError(getFileLoc(source.name, &context))
           << "cannot write the report or the timeline: " << *cause;
  return success();
}

LogicalResult Compilation::run() {
  FailureOr<HostTarget> target =
      HostTarget::get(cpu, getFileLoc(source.name, &context));
  if (failed(target) || failed(checkPaths()) || failed(loadProfile()))
    return failure();
  describedTarget = json::Object{
      {"device", getDeviceName()},
      {"architecture", target->getMachine().getTargetTriple().getArchName()},
      {"cpu", target->getMachine().getTargetCPU()},
      {"features", json::Array(target->getRequiredFeatures())}};
  FailureOr<InlineWeights> weights = readProgram();
  if (failed(weights) || failed(writeWeights(*weights)) ||
      failed(writeLibraries()))
    return failure();

  show("waiting for another compile of this program");
  Store::Lock lock = cache.lock(Hasher()
                                    .add(sourceDigest)
                                    .add(options.stages)
                                    .add(options.microbatches)
                                    .add(getDeviceName())
                                    .finish());
  std::optional<::baton::Cleanup> unlock(std::in_place, [&] { lock.reset(); });
  if (failed(schedule()))
    return failure();
  for (int64_t size : options.specialize)
    if (failed(writeVariant(size)))
      return failure();
  if (failed(writeVariant({})))
    return failure();
  unlock.reset();
  lock.reset();

  workload = *::baton::Workload::parse(*manifest.getString("workload"));
  if (profile)
    predict();
  if (failed(writeFiles()))
    return failure();
  show("");
  if (source.isVerbose && makesPlan()) {
    printPlan(workload, plan, *prediction, planning.ranks > 0, llvm::outs());
    SplitTable(*program, workload, profile).print(llvm::outs());
  }
  return success();
}

LogicalResult mlir::baton::compileFile(StringRef source, StringRef artefact,
                                       const CompileOptions &options,
                                       const PlanningOptions &planning,
                                       PassCache &cache) {
  DialectRegistry registry;
  registerTmTensorSyntax(registry);
  MLIRContext context(registry);
  // Other tools' attributes are ignored; the import refuses their ops.
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  sources.setDiagHandler(printDiagnostic);
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  ScopedDiagnosticHandler naming(&context, [](Diagnostic &diagnostic) {
    diagnostic << Twine(describeName(diagnostic.getLocation()));
    return failure();
  });
  auto read = [&](Digest &digest) {
    OwningOpRef<ModuleOp> module = readSource(source, sources, &context);
    if (module)
      digest = Digest::of(sources.getMemoryBuffer(1)->getBuffer());
    return module;
  };
  LogicalResult result =
      Compilation({source, context, read, /*isVerbose=*/true}, artefact,
                  options, planning, cache)
          .run();
  showProgress("");
  return result;
}

LogicalResult mlir::baton::compileModule(ModuleOp module, StringRef artefact,
                                         const CompileOptions &options,
                                         const PlanningOptions &planning,
                                         PassCache &cache) {
  auto read = [&](Digest &digest) -> OwningOpRef<ModuleOp> {
    std::string bytes;
    llvm::raw_string_ostream stream(bytes);
    if (failed(verify(module)) || failed(writeBytecodeToFile(module, stream)))
      return nullptr;
    digest = Digest::of(bytes);
    return module.clone();
  };
  auto file = module.getLoc()->findInstanceOf<FileLineColLoc>();
  return Compilation({file ? file.getFilename().strref() : artefact,
                      *module.getContext(), read, /*isVerbose=*/false},
                     artefact, options, planning, cache)
      .run();
}
