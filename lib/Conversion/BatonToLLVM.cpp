// Lowers stages, prepare functions and kernels to the LLVM dialect.

#include "CallingConvention.h"
#include "CudaKernels.h"
#include "RuntimeCalls.h"
#include "ScalarLowering.h"
#include "Waves.h"
#include "baton/Conversion/Passes.h"
#include "mlir/Conversion/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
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

static void numberPeers(func::FuncOp function, int64_t stage, int64_t stages,
                        Manifest &manifest) {
  auto number = [&](auto transfer) {
    int64_t peer = getPeerStage(transfer, stage, stages);
    transfer.setStage(peer);
    transfer.setPeer(PeerKind::Stage);
    return peer;
  };
  function.walk(
      [&](SendBufferOp send) { manifest.addEdge(stage, number(send)); });
  function.walk([&](RecvOp recv) { manifest.addEdge(number(recv), stage); });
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

/// Upstream's lowering crashes where one dimension expands to several `?`.
static void lowerExpansion(memref::ExpandShapeOp op) {
  MemRefType type = op.getType();
  if (type.getNumDynamicDims() < 2)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  SmallVector<OpFoldResult> strides(sizes.size());
  auto [knownStrides, knownOffset] = type.getStridesAndOffset();
  auto prefer = [&](int64_t known, Value computed) -> OpFoldResult {
    return ShapedType::isStatic(known) ? OpFoldResult(b.getIndexAttr(known))
                                       : computed;
  };
  for (auto [group, innermost] :
       llvm::zip(op.getReassociationIndices(), source.getStrides())) {
    Value stride = innermost;
    for (int64_t dim : llvm::reverse(group)) {
      Value size = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[dim]);
      sizes[dim] = prefer(type.getDimSize(dim), size);
      strides[dim] = prefer(knownStrides[dim], stride);
      stride = b.createOrFold<arith::MulIOp>(stride, size);
    }
  }
  op->replaceAllUsesWith(memref::ReinterpretCastOp::create(
      b, type, source.getBaseBuffer(), prefer(knownOffset, source.getOffset()),
      sizes, strides));
  op.erase();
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
    int64_t chain = getPacing(module).getChain();
    SmallVector<StringAttr> interleaved;
    for (auto [index, stage] : llvm::enumerate(stages)) {
      if (chain > 1 && canInterleave(stage, chain))
        interleaved.push_back(stage.getNameAttr());
      numberPeers(stage, static_cast<int64_t>(index), std::ssize(stages),
                  *manifest);
      outlinePrefetches(stage);
    }
    // Inline weights are arguments by now, and the driver has saved them.
    module.walk([](ml_program::GlobalOp global) { global.erase(); });
    module.walk(lowerExpansion);
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    OpPassManager preparation = buildPreparation();
    // The kernels come first, so that they get helper functions of their own.
    ModuleOp kernels = getCudaKernels(module);
    if ((kernels && failed(runPipeline(preparation, kernels))) ||
        failed(runPipeline(preparation, module)) ||
        (kernels && failed(lowerCudaKernels(kernels, *manifest))) ||
        failed(lowerToLibraryCalls(module)))
      return failure();

    LLVMTypeConverter converter(&getContext());
    converter.addConversion([](TicketType type) -> Type {
      return IntegerType::get(type.getContext(), 64);
    });
    // LLVM would move a bf16 through f32, with a call that few C libraries
    // have.
    converter.addConversion([](BFloat16Type type) -> Type {
      return IntegerType::get(type.getContext(), 16);
    });
    DenseSet<StringAttr> kernelBodies;
    for (func::FuncOp function : functions) {
      if (function->hasAttr(attr::kKernel))
        kernelBodies.insert(adaptKernel(function, converter));
      else
        adaptFunction(function, converter);
    }
    RewritePatternSet patterns(&getContext());
    populateRuntimeCallPatterns(converter, *manifest, patterns);
    if (failed(lowerToLLVM(module, converter, std::move(patterns), *manifest)))
      return failure();
    for (StringAttr name : interleaved)
      buildWave(module.lookupSymbol<LLVM::LLVMFuncOp>(name),
                Manifest::getWaveName(name), chain);
    lowerTurns(module, converter);
    lowerAsserts(module, *manifest);
    annotateKernelBodies(module, kernelBodies);
    std::move(*manifest).attachTo(module);
    return success();
  }

  void runOnOperation() override {
    if (failed(convert(getOperation())))
      signalPassFailure();
  }
};
} // namespace
