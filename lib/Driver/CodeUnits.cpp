// Splits host code into units that compile, and are cached, each on its own.

#include "CodeUnits.h"
#include "baton/PassCache/PassCache.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
class Splitter {
public:
  explicit Splitter(ModuleOp module) : symbols(module) {}

  /// Returns null if an earlier kernel is the same.
  OwningOpRef<ModuleOp> extractKernel(LLVM::LLVMFuncOp kernel);
  /// Copies `root`, under `name`, with all that it uses.
  OwningOpRef<ModuleOp> extract(LLVM::LLVMFuncOp root, StringRef name);

private:
  SymbolTable symbols;
  /// The names that kernels have in their own units.
  DenseMap<Operation *, std::string> kernelNames;
  llvm::StringSet<> kernels;
};
} // namespace

OwningOpRef<ModuleOp> Splitter::extract(LLVM::LLVMFuncOp root, StringRef name) {
  OwningOpRef<ModuleOp> unit = ModuleOp::create(root.getLoc());
  auto builder = OpBuilder::atBlockEnd(unit->getBody());
  DenseMap<Operation *, FlatSymbolRefAttr> copies;
  llvm::StringSet<> names;
  auto copy = [&](Operation *symbol, const Twine &newName, bool whole) {
    StringAttr attribute = builder.getStringAttr(newName);
    if (names.insert(attribute).second)
      SymbolTable::setSymbolName(whole ? builder.clone(*symbol)
                                       : builder.cloneWithoutRegions(*symbol),
                                 attribute);
    return copies[symbol] = FlatSymbolRefAttr::get(attribute);
  };
  auto use = [&](FlatSymbolRefAttr reference) {
    Operation *symbol = symbols.lookup(reference.getAttr());
    auto function = dyn_cast<LLVM::LLVMFuncOp>(symbol);
    if (FlatSymbolRefAttr known = copies.lookup(symbol))
      return known;
    if (function && function.isExternal())
      return copy(symbol, function.getName(), /*whole=*/false);
    if (auto kernel = kernelNames.find(symbol); kernel != kernelNames.end())
      return copy(symbol, kernel->second, /*whole=*/false);
    return copy(symbol, "local." + Twine(copies.size()), /*whole=*/true);
  };
  copy(root, name, /*whole=*/true);
  // The list grows as it is walked.
  for (Operation &symbol : *unit->getBody())
    symbol.walk([&](Operation *op) {
      if (auto address = dyn_cast<LLVM::AddressOfOp>(op))
        address.setGlobalNameAttr(use(address.getGlobalNameAttr()));
      else if (auto call = dyn_cast<LLVM::CallOp>(op); call && call.getCallee())
        call.setCalleeAttr(use(call.getCalleeAttr()));
    });
  return unit;
}

OwningOpRef<ModuleOp> Splitter::extractKernel(LLVM::LLVMFuncOp kernel) {
  kernel.setLinkage(LLVM::Linkage::External);
  kernel.setVisibility_(LLVM::Visibility::Hidden);
  // Its kind and shape, without the number that made it unique.
  auto [kind, rest] = kernel.getName().split('_');
  std::string name = (kind + "_" + rest.split('_').first).str();
  OwningOpRef<ModuleOp> unit = extract(kernel, name);
  std::optional<Digest> content = hashOperation(*unit);
  name = content ? name + "." + content->toHex().substr(0, 32)
                 : kernel.getName().str();
  SymbolTable::setSymbolName(&unit->front(), name);
  kernelNames[kernel] = name;
  return kernels.insert(name).second ? std::move(unit) : nullptr;
}

SmallVector<OwningOpRef<ModuleOp>> baton::splitIntoUnits(ModuleOp module) {
  // Only a kernel has its address taken.
  DenseSet<StringRef> launched;
  module.walk(
      [&](LLVM::AddressOfOp op) { launched.insert(op.getGlobalName()); });
  Splitter splitter(module);
  SmallVector<OwningOpRef<ModuleOp>> units;
  SmallVector<LLVM::LLVMFuncOp> exported;
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal())
      continue;
    if (launched.contains(function.getName())) {
      if (OwningOpRef<ModuleOp> unit = splitter.extractKernel(function))
        units.push_back(std::move(unit));
    } else if (function.getLinkage() == LLVM::Linkage::External) {
      exported.push_back(function);
    }
  }
  for (LLVM::LLVMFuncOp function : exported)
    units.push_back(splitter.extract(function, function.getName()));
  // The stages take longest, so they start first.
  std::ranges::reverse(units);
  return units;
}
