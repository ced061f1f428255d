// Bufferizes a program in the cheapest way that stays within its budget.

#include "Spills.h"
#include "WeightArguments.h"
#include "WeightStreaming.h"
#include "baton/Distribute/Staging.h"
#include "baton/Memory/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::baton {
#define GEN_PASS_DEF_FITMEMORYPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// Only bufferizing shows what an offload saves, so a few choices are tried.
constexpr std::array kSpilledShares = {0.0, 0.25, 0.5, 1.0};

/// Rounded up to what the flag takes.
static std::string describeSize(int64_t bytes) {
  for (auto [shift, unit] : {std::pair{30, 'G'}, {20, 'M'}, {10, 'K'}})
    if (bytes >= int64_t{32} << shift)
      return std::to_string(((bytes - 1) >> shift) + 1) + unit;
  return std::to_string(bytes);
}

namespace {
struct FitMemoryPass : baton::impl::FitMemoryPassBase<FitMemoryPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    createBufferizePass()->getDependentDialects(registry);
  }

  LogicalResult bufferize(ModuleOp module, ArrayRef<double> shares) {
    for (auto [stage, share] : llvm::zip(*getStages(module), shares))
      spillActivations(stage, share);
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(createBufferizePass());
    return runPipeline(pm, module);
  }

  /// The least that each stage needs, if it offloads that share.
  FailureOr<SmallVector<int64_t>> measure(ArrayRef<double> shares) {
    // A pass may run a pipeline only on what lies inside its own op.
    OwningOpRef<ModuleOp> trial = getOperation().clone();
    trial->removeSymNameAttr();
    getOperation().push_back(*trial);
    if (failed(bufferize(*trial, shares)))
      return failure();
    return llvm::map_to_vector(*getStages(*trial), [&](func::FuncOp stage) {
      return WeightStreaming(stage, device).getLeastBytes();
    });
  }

  LogicalResult fit(ModuleOp module, int64_t budget) {
    FailureOr<SmallVector<func::FuncOp>> stages = getStages(module);
    if (failed(stages))
      return failure();
    for (auto function : module.getOps<func::FuncOp>()) {
      passInlineWeights(function);
      passOnlyUsedRows(function);
    }
    SmallVector<int64_t> least(stages->size(), INT64_MAX);
    SmallVector<double> shares(stages->size());
    for (double share : kSpilledShares) {
      if (*llvm::max_element(least) <= budget)
        break;
      FailureOr<SmallVector<int64_t>> needs =
          measure(SmallVector(stages->size(), share));
      if (failed(needs))
        return failure();
      for (auto [need, best, chosen] : llvm::zip(*needs, least, shares))
        if (best > budget && need < best)
          std::tie(best, chosen) = std::pair(need, share);
    }
    if (int64_t *worst = llvm::max_element(least); *worst > budget) {
      InFlightDiagnostic error =
          emitError((*stages)[worst - least.begin()].getLoc())
          << "the memory budget cannot be met; the least that would do is "
          << describeSize(*worst) << " (" << *worst << " bytes)";
      error.attachNote() << "stage " << worst - least.begin()
                         << " needs that much; more micro-batches, more stages "
                            "or --chain 1 may lower it";
      return error;
    }
    if (failed(bufferize(module, shares)))
      return failure();
    for (func::FuncOp stage : *stages)
      WeightStreaming(stage, device).fit(budget);
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto budget = module->getAttrOfType<IntegerAttr>(attr::kMemoryBudget);
    bool isBufferized =
        llvm::any_of(module.getOps<func::FuncOp>(), [](func::FuncOp function) {
          return function->hasAttr(attr::kResults);
        });
    if (budget && !isBufferized && isStaged(module) &&
        failed(fit(module, budget.getInt())))
      signalPassFailure();
  }
};
} // namespace
