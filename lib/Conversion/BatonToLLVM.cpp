// Lowers stages, prepare functions and kernels to the LLVM dialect.

#include "CallingConvention.h"
#include "RuntimeCalls.h"
#include "baton/Conversion/Passes.h"
#include "baton/runtime/abi.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::baton {
#define GEN_PASS_DEF_CONVERTBATONTOLLVMPASS
#include "baton/Conversion/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static void numberPeers(func::FuncOp function, int64_t stage, int64_t stages) {
  auto number = [&](auto transfer) {
    transfer.setStage(getPeerStage(transfer, stage, stages));
    transfer.setPeer(PeerKind::Stage);
  };
  function.walk([&](SendBufferOp send) { number(send); });
  function.walk([&](RecvOp recv) { number(recv); });
}

static void cloneWithOperands(OpBuilder &builder, Operation *op,
                              IRMapping &mapping) {
  for (Value operand : op->getOperands())
    if (!mapping.contains(operand))
      cloneWithOperands(builder, operand.getDefiningOp(), mapping);
  builder.clone(*op, mapping);
}

/// Moves the receives that are posted a micro-batch early into a function of
/// their own. They are the micro-batch's first tickets.
static void outlinePrefetches(func::FuncOp stage) {
  auto receives = llvm::filter_to_vector(
      stage.getOps<RecvOp>(), [](RecvOp recv) { return recv.getPrefetch(); });
  if (receives.empty())
    return;
  IRRewriter rewriter(stage);
  auto prefetch = func::FuncOp::create(rewriter, stage.getLoc(),
                                       Manifest::getPrefetchName(stage),
                                       stage.getFunctionType());
  auto body = OpBuilder::atBlockBegin(prefetch.addEntryBlock());
  IRMapping mapping;
  mapping.map(stage.getArguments(), prefetch.getArguments());
  for (auto [number, recv] : llvm::enumerate(receives)) {
    cloneWithOperands(body, recv, mapping);
    rewriter.setInsertionPoint(recv);
    Value ticket =
        LLVM::ConstantOp::create(rewriter, recv.getLoc(), rewriter.getI64Type(),
                                 static_cast<int64_t>(number));
    rewriter.replaceOpWithNewOp<UnrealizedConversionCastOp>(
        recv, recv.getType(), ticket);
  }
  func::ReturnOp::create(body, stage.getLoc());
  // The runtime passes the stage's arguments, but sizes never need them.
  prefetch.front().eraseArguments(0, prefetch.getNumArguments());
  prefetch.setFunctionType(body.getFunctionType({}, {}));
}

/// For the math functions that LLVM has no intrinsic for.
static LogicalResult lowerToLibraryCalls(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  ConversionTarget target(*module.getContext());
  target
      .addIllegalOp<math::AcoshOp, math::AsinhOp, math::AtanhOp, math::CbrtOp,
                    math::ErfOp, math::ErfcOp, math::ExpM1Op, math::Log1pOp>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  return applyPartialConversion(module, target, std::move(patterns));
}

static LogicalResult applyConversion(ModuleOp module,
                                     const LLVMTypeConverter &converter,
                                     Manifest &manifest) {
  RewritePatternSet patterns(module.getContext());
  populateRuntimeCallPatterns(converter, manifest, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget target(*module.getContext());
  target.addLegalOp<ModuleOp, cf::AssertOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

/// A failed check returns its site to the runtime, where upstream would abort.
static void lowerAsserts(ModuleOp module, Manifest &manifest) {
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

/// Bufferization never gives a kernel two buffers that overlap.
static void annotateKernels(ModuleOp module,
                            const DenseSet<StringAttr> &bodies) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isPrivate() && !function.isExternal())
      function.setLinkage(LLVM::Linkage::Internal);
    if (!bodies.contains(function.getNameAttr()))
      continue;
    function.setAlwaysInline(true);
    for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
      if (isa<LLVM::LLVMPointerType>(type))
        function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                            UnitAttr::get(module.getContext()));
  }
}

namespace {
struct ConvertBatonToLLVMPass
    : baton::impl::ConvertBatonToLLVMPassBase<ConvertBatonToLLVMPass> {
  /// Leaves only ops that map to LLVM one by one.
  static OpPassManager buildPreparation() {
    OpPassManager pm(ModuleOp::getOperationName());
    pm.addPass(memref::createExpandStridedMetadataPass());
    pm.addPass(affine::createAffineExpandIndexOpsPass());
    pm.addPass(createLowerAffinePass());
    pm.addPass(createConvertMathToFuncs());
    pm.addPass(createCSEPass());
    pm.addPass(createSCFToControlFlowPass());
    return pm;
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    buildPreparation().getDependentDialects(registry);
  }

  LogicalResult convert(ModuleOp module) {
    FailureOr<Manifest> manifest = Manifest::describe(module);
    if (failed(manifest))
      return failure();
    SmallVector<func::FuncOp> stages = *getStages(module);
    for (auto [index, stage] : llvm::enumerate(stages)) {
      numberPeers(stage, static_cast<int64_t>(index), std::ssize(stages));
      outlinePrefetches(stage);
    }
    // Inline weights are arguments by now, and the driver has saved them.
    module.walk([](ml_program::GlobalOp global) { global.erase(); });
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    OpPassManager preparation = buildPreparation();
    if (failed(runPipeline(preparation, module)) ||
        failed(lowerToLibraryCalls(module)))
      return failure();

    LLVMTypeConverter converter(&getContext());
    converter.addConversion([](TicketType type) -> Type {
      return IntegerType::get(type.getContext(), 64);
    });
    DenseSet<StringAttr> kernelBodies;
    for (func::FuncOp function : functions) {
      if (function->hasAttr(attr::kKernel))
        kernelBodies.insert(adaptKernel(function, converter));
      else
        adaptFunction(function, converter);
    }
    if (failed(applyConversion(module, converter, *manifest)))
      return failure();
    SmallVector<UnrealizedConversionCastOp> casts;
    module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
    reconcileUnrealizedCasts(casts);
    lowerAsserts(module, *manifest);
    storeBooleansAsBytes(module);
    annotateKernels(module, kernelBodies);
    module->setAttr(
        attr::kManifest,
        StringAttr::get(&getContext(), std::move(*manifest).toJson()));
    return success();
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }
};
} // namespace
