// Asks LLVM what a CPU can do.

#include "baton/Analysis/HostTarget.h"
#include "baton/runtime/abi.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

using namespace mlir;
using namespace mlir::baton;

FailureOr<HostTarget> HostTarget::get(StringRef cpu, Location loc) {
  static const bool kUnavailable = llvm::InitializeNativeTarget() ||
                                   llvm::InitializeNativeTargetAsmPrinter();
  llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target *target =
      kUnavailable ? nullptr
                   : llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target)
    return emitError(loc) << "this LLVM cannot generate code for "
                          << triple.str();

  auto describe = [&](StringRef name) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        target->createMCSubtargetInfo(triple, name, ""));
  };
  StringRef changes;
  std::tie(cpu, changes) = cpu.split(',');
  llvm::SubtargetFeatures features;
  if (cpu.empty() || cpu == "native") {
    cpu = llvm::sys::getHostCPUName();
    // A virtual machine may hide some of what its CPU model has.
    std::map<std::string, bool> sorted;
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      sorted[feature.first().str()] = feature.second;
    for (const auto &[name, enabled] : sorted)
      features.AddFeature(name, enabled);
  } else if (!describe("")->isCPUStringValid(cpu) ||
             (triple.isX86() && !describe(cpu)->checkFeatures("+64bit"))) {
    return emitError(loc) << "'" << cpu << "' is not a CPU that LLVM knows for "
                          << triple.getArchName()
                          << "; `llc -mcpu=help` lists them";
  }
  for (llvm::SubtargetFeatures given(changes);
       StringRef change : given.getFeatures()) {
    if (!llvm::SubtargetFeatures::hasFlag(change) ||
        llvm::none_of(describe("")->getAllProcessorFeatures(),
                      [&](const llvm::SubtargetFeatureKV &known) {
                        return change.drop_front() == known.Key;
                      }))
      return emitError(loc) << "'" << change
                            << "' is not a + or a - and an extension that LLVM "
                               "knows; `llc -mattr=help` lists them";
    features.AddFeature(change);
  }
  HostTarget result;
  result.machine.reset(
      target->createTargetMachine(triple, cpu, features.getString(),
                                  llvm::TargetOptions(), llvm::Reloc::PIC_));
  return result;
}

bool HostTarget::hasX86Feature(StringRef name) const {
  return machine->getTargetTriple().isX86() &&
         machine->getMCSubtargetInfo()->checkFeatures(("+" + name).str());
}

SmallVector<StringRef> HostTarget::getRequiredFeatures() const {
#define BATON_NAME(name) name,
  SmallVector<StringRef> features = {BATON_X86_FEATURES(BATON_NAME)};
#undef BATON_NAME
  llvm::erase_if(features, [&](StringRef f) { return !hasX86Feature(f); });
  return features;
}

bool HostTarget::hasIntegerPairs() const {
  return hasX86Feature(getVectorBytes() == 64 ? "avx512bw" : "avx2");
}

int64_t HostTarget::getVectorBytes() const {
  if (hasX86Feature("avx512f"))
    return 64;
  return hasX86Feature("avx") ? 32 : 16;
}

int64_t HostTarget::getVectorRegisters() const {
  bool few = machine->getTargetTriple().isX86() && !hasX86Feature("avx512f");
  return few ? 16 : 32;
}

/// Each row of a tile needs a general register for its address.
constexpr int64_t kMaxTileRows = 8;

/// A quarter of the registers is left for the panel and the broadcast.
int64_t HostTarget::getTileRows(int64_t vectors) const {
  return std::clamp<int64_t>(getVectorRegisters() * 3 / 4 / vectors, 1,
                             kMaxTileRows);
}

int64_t HostTarget::choosePanelWidth(Type elementType, int64_t columns) const {
  int64_t lanes = getVectorBytes() / (elementType.getIntOrFloatBitWidth() / 8);
  int64_t best = 0;
  double leastTime = 0;
  for (int64_t vectors = 1; vectors <= getVectorRegisters() / 16 + 2;
       ++vectors) {
    int64_t rows = getTileRows(vectors);
    if ((rows + 1) * vectors + 1 > getVectorRegisters())
      continue;
    int64_t width = vectors * lanes;
    double padding = ShapedType::isDynamic(columns)
                         ? 1
                         : static_cast<double>(llvm::alignTo(columns, width)) /
                               static_cast<double>(columns);
    double loadsPerProduct = static_cast<double>(rows + vectors) /
                             static_cast<double>(rows * vectors);
    double time = padding * (1 + loadsPerProduct * loadsPerProduct);
    if (best == 0 || time <= leastTime) {
      best = width;
      leastTime = time;
    }
  }
  return best;
}
