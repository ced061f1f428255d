// Takes a module in the LLVM dialect to a shared library.

#include "NativeCode.h"
#include "CodeUnits.h"
#include "Linker.h"
#include "mlir/IR/Threading.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace mlir;
using namespace mlir::baton;

static void setAttributes(llvm::Module &module, const HostTarget &target) {
  llvm::TargetMachine &machine = target.getMachine();
  module.setDataLayout(machine.createDataLayout());
  module.setTargetTriple(machine.getTargetTriple());
  std::string vectorBits = std::to_string(target.getVectorBytes() * 8);
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("target-cpu", machine.getTargetCPU());
    function.addFnAttr("target-features", machine.getTargetFeatureString());
    function.addFnAttr("prefer-vector-width", vectorBits);
    function.addFnAttr("min-legal-vector-width", vectorBits);
    function.setUWTableKind(llvm::UWTableKind::Default);
  }
}

void mlir::baton::optimise(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::PipelineTuningOptions tuning;
  // On a CPU, unrolling a short inner loop would keep it from being vectorised.
  tuning.LoopUnrolling = machine.getTargetTriple().isNVPTX();
  tuning.LoopVectorization = !machine.getTargetTriple().isNVPTX();
  tuning.SLPVectorization = false;
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(module, modules);
}

static FailureOr<std::string> emitObject(ModuleOp unit, StringRef cpu) {
  // Threads cannot share a machine.
  FailureOr<HostTarget> target = HostTarget::get(cpu, unit.getLoc());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(unit, context, "baton");
  if (failed(target) || !translated)
    return failure();
  setAttributes(*translated, *target);
  optimise(*translated, target->getMachine());

  SmallString<0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (target->getMachine().addPassesToEmitFile(
          passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    return emitError(unit.getLoc(), "this LLVM cannot write object files");
  passes.run(*translated);
  return std::string(object);
}

FailureOr<std::string> mlir::baton::emitLibrary(ModuleOp module, StringRef cpu,
                                                StringRef folder,
                                                PassCache &cache) {
  Location loc = module.getLoc();
  FailureOr<HostTarget> target = HostTarget::get(cpu, loc);
  if (failed(target))
    return failure();
  auto getKey = [&](ModuleOp code, StringRef tool) -> std::optional<Digest> {
    std::optional<Digest> content = hashOperation(code);
    if (!content)
      return std::nullopt;
    return Hasher()
        .add(*content)
        .add(target->getMachine().getTargetCPU())
        .add(target->getMachine().getTargetFeatureString())
        .add(tool)
        .finish();
  };
  auto compileAndLink = [&]() -> FailureOr<std::string> {
    registerBuiltinDialectTranslation(*module.getContext());
    registerLLVMDialectTranslation(*module.getContext());
    SmallVector<OwningOpRef<ModuleOp>> units = splitIntoUnits(module);
    SmallVector<std::string> objects(units.size());
    auto compile = [&](size_t i) -> LogicalResult {
      FailureOr<std::string> object =
          cache.memoize("object code", getKey(*units[i], ""), loc,
                        [&] { return emitObject(*units[i], cpu); });
      objects[i] = object.value_or("");
      return object;
    };
    if (failed(failableParallelForEachN(module.getContext(), 0, units.size(),
                                        compile)))
      return failure();
    return linkObjects(objects, folder, loc);
  };
  return cache.memoize("library", getKey(module, getLinker()), loc,
                       compileAndLink);
}
