// The steps of the lowering that the host's code and GPU kernels share.

#include "ScalarLowering.h"
#include "CallingConvention.h"
#include "baton/runtime/abi.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::baton;

LogicalResult baton::lowerToLibraryCalls(ModuleOp module,
                                         function_ref<bool(Operation *)> also) {
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target
      .addIllegalOp<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
                    math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>();
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return !also || !also(op); });
  return applyPartialConversion(module, target, std::move(patterns));
}

void baton::lowerAsserts(ModuleOp module, Manifest &manifest) {
  SmallVector<cf::AssertOp> checks;
  module.walk([&](cf::AssertOp check) { checks.push_back(check); });
  IRRewriter rewriter(module.getContext());
  // Backwards, so that each split moves few ops.
  for (cf::AssertOp check : llvm::reverse(checks)) {
    Location loc = check.getLoc();
    int64_t status = isServiceCheck(check.getMsg())
                         ? BATON_CODE_SERVICE_FAILED
                         : manifest.addSite(loc, check.getMsg()) + 1;
    Block *rest = check->getBlock()->splitBlock(check->getNextNode());
    Block *fail = rewriter.createBlock(rest);
    LLVM::ReturnOp::create(
        rewriter, loc,
        LLVM::ConstantOp::create(rewriter, loc, rewriter.getI32Type(), status));
    rewriter.setInsertionPoint(check);
    rewriter.replaceOpWithNewOp<LLVM::CondBrOp>(check, check.getArg(), rest,
                                                fail);
  }
}

/// LLVM vectorises no access to an i1, and leaves its other bits undefined.
static void storeBooleansAsBytes(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  Type byte = rewriter.getI8Type();
  module.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (auto load = dyn_cast<LLVM::LoadOp>(op);
        load && load.getType().isInteger(1)) {
      Value wide =
          LLVM::LoadOp::create(rewriter, op->getLoc(), byte, load.getAddr());
      rewriter.replaceOpWithNewOp<LLVM::ICmpOp>(
          load, LLVM::ICmpPredicate::ne, wide,
          LLVM::ZeroOp::create(rewriter, op->getLoc(), byte));
    } else if (auto store = dyn_cast<LLVM::StoreOp>(op);
               store && store.getValue().getType().isInteger(1)) {
      store.getValueMutable().set(
          LLVM::ZExtOp::create(rewriter, op->getLoc(), byte, store.getValue()));
    }
  });
}

LogicalResult baton::lowerToLLVM(ModuleOp module,
                                 const LLVMTypeConverter &converter,
                                 RewritePatternSet patterns,
                                 Manifest &manifest) {
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*module.getContext());
  target.addLegalOp<ModuleOp, cf::AssertOp, YieldOp, RegroupOp>();
  target.addLegalDialect("nvvm");
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();
  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  lowerAsserts(module, manifest);
  storeBooleansAsBytes(module);
  return success();
}

void baton::markPointersNoAlias(LLVM::LLVMFuncOp function) {
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<LLVM::LLVMPointerType>(type))
      function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                          UnitAttr::get(function.getContext()));
}

void baton::annotateKernelBodies(ModuleOp module,
                                 const DenseSet<StringAttr> &bodies) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isPrivate() && !function.isExternal())
      function.setLinkage(LLVM::Linkage::Internal);
    if (!bodies.contains(function.getNameAttr()))
      continue;
    function.setAlwaysInline(true);
    markPointersNoAlias(function);
  }
}
