// The CPU that host code is generated for.

#ifndef BATON_ANALYSIS_HOSTTARGET_H
#define BATON_ANALYSIS_HOSTTARGET_H

#include "mlir/IR/Location.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::baton {

class HostTarget {
public:
  /// `cpu` is one of LLVM's names for this architecture; empty or "native"
  /// means this machine. Extensions may follow, as in "native,-amx-bf16". An
  /// unknown name is an error at `loc`.
  static FailureOr<HostTarget> get(StringRef cpu, Location loc);

  llvm::TargetMachine &getMachine() const { return *machine; }
  /// The extensions that the runtime must find on the CPU, apart from AMX,
  /// which code has only where a kernel asks for it.
  SmallVector<StringRef> getRequiredFeatures() const;
  int64_t getVectorBytes() const;
  int64_t getVectorRegisters() const;

  /// Whether one instruction multiplies pairs of 16-bit numbers and adds them.
  bool hasIntegerPairs() const;
  bool hasBf16Pairs() const { return hasX86Feature("avx512bf16"); }
  bool hasAmx() const { return hasX86Feature("amx-bf16"); }
  /// The rows, the columns and the depth of one step of a product in AMX.
  static constexpr int64_t kAmxBlock = 32;

  /// The rows of a GEMM's register tile that is so many vectors wide.
  int64_t getTileRows(int64_t vectors) const;
  /// The width of the panels that cover `columns`, which may be `?`, fastest.
  int64_t choosePanelWidth(Type elementType, int64_t columns) const;

private:
  bool hasX86Feature(StringRef name) const;

  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace mlir::baton

#endif // BATON_ANALYSIS_HOSTTARGET_H
