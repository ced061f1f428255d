// Takes a module in the LLVM dialect to a shared library.

#include "NativeCode.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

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

void baton::optimise(llvm::Module &module, llvm::TargetMachine &machine) {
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

FailureOr<SmallVector<char, 0>> baton::emitObject(ModuleOp module,
                                                  const HostTarget &target) {
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated =
      translateModuleToLLVMIR(module, context, "baton");
  if (!translated)
    return failure();
  setAttributes(*translated, target);
  optimise(*translated, target.getMachine());

  SmallVector<char, 0> object;
  llvm::raw_svector_ostream stream(object);
  llvm::legacy::PassManager passes;
  if (target.getMachine().addPassesToEmitFile(
          passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
    return emitError(module.getLoc(), "this LLVM cannot write object files");
  passes.run(*translated);
  return object;
}

LogicalResult baton::linkSharedLibrary(StringRef object, StringRef library,
                                       Location loc) {
  std::string linker = llvm::sys::Process::GetEnv("BATON_CC").value_or("");
  if (linker.empty())
    linker =
        llvm::sys::fs::can_execute(BATON_DEFAULT_CC) ? BATON_DEFAULT_CC : "cc";
  llvm::ErrorOr<std::string> program = llvm::sys::findProgramByName(linker);
  std::string error = program ? "" : "it is not on the PATH";
  if (program &&
      llvm::sys::ExecuteAndWait(*program,
                                {*program, "-shared", "-nostartfiles",
                                 "-Wl,-z,defs", object, "-lm", "-o", library},
                                std::nullopt, {}, 0, 0, &error) == 0)
    return success();
  return emitError(loc) << "cannot link the compiled code with '" << linker
                        << "'" << (error.empty() ? "" : ": ") << error
                        << "; set BATON_CC to a working C compiler";
}
