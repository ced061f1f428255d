// Takes a module of kernels in the LLVM and NVVM dialects to PTX.

#include "Ptx.h"
#include "NativeCode.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::baton;

static std::unique_ptr<llvm::TargetMachine> createMachine(StringRef arch,
                                                          Location loc) {
  [[maybe_unused]] static const bool initialised = [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
    return true;
  }();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target) {
    emitError(loc, "this LLVM was built without its NVPTX target");
    return nullptr;
  }
  if (!std::unique_ptr<llvm::MCSubtargetInfo>(
           target->createMCSubtargetInfo(triple, "", ""))
           ->isCPUStringValid(arch)) {
    emitError(loc) << "'" << arch
                   << "' is not a GPU that LLVM knows; PTX for an older one, "
                      "such as sm_90, runs on it too";
    return nullptr;
  }
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, arch, "", llvm::TargetOptions(), std::nullopt));
}

static std::string findLibdevice() {
  SmallVector<std::string> roots;
  for (StringRef name : {"CUDA_HOME", "CUDA_PATH"})
    if (std::optional<std::string> root = llvm::sys::Process::GetEnv(name))
      roots.push_back(*root);
  if (roots.empty()) {
    if (llvm::ErrorOr<std::string> nvcc = llvm::sys::findProgramByName("nvcc"))
      roots.push_back((llvm::sys::path::parent_path(*nvcc) + "/..").str());
    roots.append({"/usr/local/cuda", "/usr/lib/cuda"});
  }
  for (const std::string &root : roots)
    if (std::string path = root + "/nvvm/libdevice/libdevice.10.bc";
        llvm::sys::fs::exists(path))
      return path;
  return "";
}

static LogicalResult linkLibdevice(llvm::Module &module, Location loc) {
  auto needed = llvm::find_if(module, [](const llvm::Function &function) {
    return function.getName().starts_with("__nv_");
  });
  if (needed == module.end())
    return success();
  std::string path = findLibdevice();
  llvm::SMDiagnostic ignored;
  std::unique_ptr<llvm::Module> library =
      path.empty()
          ? nullptr
          : llvm::getLazyIRFileModule(path, ignored, module.getContext());
  if (!library)
    return emitError(loc) << "on a GPU, "
                          << needed->getName().drop_front(strlen("__nv_"))
                          << " comes from the CUDA toolkit's libdevice, which "
                             "cannot be found; install the toolkit, or set "
                             "CUDA_HOME to it";
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library),
                                llvm::Linker::LinkOnlyNeeded))
    return emitError(loc) << "cannot link " << path;
  return success();
}

static void inlineAllIntoKernels(llvm::Module &module) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration() ||
        function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

static FailureOr<std::string> compile(ModuleOp kernels, StringRef arch) {
  Location loc = kernels.getLoc();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(arch, loc);
  if (!machine)
    return failure();
  registerBuiltinDialectTranslation(*kernels.getContext());
  registerLLVMDialectTranslation(*kernels.getContext());
  registerNVVMDialectTranslation(*kernels.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "baton");
  if (!module)
    return failure();
  module->setDataLayout(machine->createDataLayout());
  module->setTargetTriple(machine->getTargetTriple());
  if (failed(linkLibdevice(*module, loc)))
    return failure();
  inlineAllIntoKernels(*module);
  optimise(*module, *machine);

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                   llvm::CodeGenFileType::AssemblyFile))
    return emitError(loc, "this LLVM cannot write PTX");
  passes.run(*module);
  return std::string(ptx);
}

FailureOr<std::string> baton::emitPtx(ModuleOp kernels, StringRef arch,
                                      PassCache &cache) {
  std::optional<Digest> key = hashOperation(kernels);
  if (key)
    key = Hasher()
              .add(*key)
              .add(arch)
              .add(hashSources(findLibdevice()).value_or(Digest()))
              .finish();
  return cache.memoize("PTX", key, kernels.getLoc(),
                       [&] { return compile(kernels, arch); });
}
