// Replaces each compute op by the launch of a kernel, one for all alike.

#include "Cuda/Kernels.h"
#include "Host/AttentionKernel.h"
#include "Host/GemmKernel.h"
#include "Host/LoopKernel.h"
#include "Host/PagedKernel.h"
#include "KernelBody.h"
#include "Pages.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Utils.h"
#include "baton/Targets/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::baton {
#define GEN_PASS_DEF_OUTLINEKERNELSPASS
#include "baton/Targets/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using ext::PagedAttentionOp;

static SmallVector<OpFoldResult> getLoopSizes(OpBuilder &builder,
                                              Operation *op) {
  Location loc = op->getLoc();
  if (auto gemm = dyn_cast<GemmOp>(op)) {
    SmallVector<OpFoldResult> out =
        memref::getMixedSizes(builder, loc, gemm.getOut());
    return {out[0], out[1],
            gemm.getWindows()
                ? builder.getIndexAttr(gemm.getDepth())
                : memref::getMixedSize(builder, loc, gemm.getLhs(), 2),
            out[2]};
  }
  if (auto attention = dyn_cast<TiledAttentionOp>(op)) {
    SmallVector<OpFoldResult> sizes =
        memref::getMixedSizes(builder, loc, attention.getOut());
    sizes.push_back(getAsOpFoldResult(attention.getKeys()));
    return sizes;
  }
  if (auto paged = dyn_cast<PagedAttentionOp>(op))
    return memref::getMixedSizes(builder, loc,
                                 op->hasAttr(kStoresPages) ? paged.getKey()
                                                           : paged.getOutput());
  return llvm::map_to_vector(
      cast<linalg::LinalgOp>(op).createLoopRanges(builder, loc),
      [](Range range) { return range.size; });
}

/// The flops that one point of those loops is worth.
static int64_t getStepCost(Operation *op) {
  // A product of few rows takes as long as it takes to read the weights.
  constexpr int64_t kRowsWorthReading = 8;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return static_cast<int64_t>(estimateIterationCost(structured));
  if (isa<PagedAttentionOp>(op))
    return 4 * (op->hasAttr(kStoresPages) ? ext::kPageSlots : kAssumedKeys);
  auto gemm = dyn_cast<GemmOp>(op);
  if (!gemm)
    return 4;
  int64_t rows = gemm.getOut().getType().getDimSize(1);
  return rows > 0 ? 2 * llvm::divideCeilSigned(kRowsWorthReading, rows) : 2;
}

/// A name that says something in a trace or a profile, like gemm_1x8x64x256.
static std::string getKernelName(Operation *op, ArrayRef<OpFoldResult> sizes) {
  std::string name = "map";
  if (isa<PagedAttentionOp>(op))
    name = op->hasAttr(kStoresPages) ? "store_pages" : "paged_attention";
  else if (auto structured = dyn_cast<linalg::LinalgOp>(op); !structured)
    name = isa<GemmOp>(op) ? "gemm" : "attention";
  else if (!findRowLoops(structured).empty())
    name = "rows";
  else if (isa<linalg::FillOp>(op))
    name = "fill";
  else if (isRearrangement(structured))
    name = "copy";
  else if (structured.getNumReductionLoops() > 0)
    name = "reduce";
  for (auto [i, size] : llvm::enumerate(sizes)) {
    std::optional<int64_t> known = getConstantIntValue(size);
    name += (i == 0 ? "_" : "x") + (known ? std::to_string(*known) : "N");
  }
  return name;
}

/// Equal for kernels that do the same and report failures at the same lines.
static std::string getIdentity(func::FuncOp kernel) {
  std::string identity;
  llvm::raw_string_ostream stream(identity);
  kernel.print(
      stream,
      OpPrintingFlags().useLocalScope().assumeVerified().enableDebugInfo(
          false));
  kernel.walk([&](cf::AssertOp check) { stream << check.getLoc(); });
  return identity;
}

namespace {
class Outliner {
public:
  /// Puts the kernels in `home`. `target` is null for a GPU.
  Outliner(ModuleOp home, const HostTarget *target)
      : symbols(home), target(target) {}

  void outline(Operation *op);

private:
  func::FuncOp getKernel(Operation *op, StringRef name, ValueRange arguments);
  Value countTasks(OpBuilder &builder, Operation *op) const;
  void buildKernel(Operation *op, func::FuncOp kernel);

  SymbolTable symbols;
  const HostTarget *target;
  llvm::StringMap<func::FuncOp> kernels;
};
} // namespace

Value Outliner::countTasks(OpBuilder &builder, Operation *op) const {
  if (!target)
    return TypeSwitch<Operation *, Value>(op)
        .Case<GemmOp, TiledAttentionOp, PagedAttentionOp, linalg::LinalgOp>(
            [&](auto own) { return cuda::countThreads(builder, own); });
  if (auto gemm = dyn_cast<GemmOp>(op))
    return countGemmTasks(builder, gemm, *target);
  if (auto attention = dyn_cast<TiledAttentionOp>(op))
    return countAttentionTasks(builder, attention, *target);
  if (auto paged = dyn_cast<PagedAttentionOp>(op))
    return countPagedTasks(builder, paged, *target);
  return countLoopTasks(builder, cast<linalg::LinalgOp>(op));
}

void Outliner::buildKernel(Operation *op, func::FuncOp kernel) {
  OpBuilder builder(op);
  if (!target) {
    TypeSwitch<Operation *>(op)
        .Case<GemmOp, TiledAttentionOp, PagedAttentionOp, linalg::LinalgOp>(
            [&](auto own) { cuda::buildKernel(builder, own, symbols); });
    return;
  }
  Value begin = kernel.getArgument(0);
  Value end = kernel.getArgument(1);
  if (auto gemm = dyn_cast<GemmOp>(op))
    buildGemmKernel(builder, gemm, begin, end, *target);
  else if (auto attention = dyn_cast<TiledAttentionOp>(op))
    buildAttentionKernel(builder, attention, begin, end, *target);
  else if (auto paged = dyn_cast<PagedAttentionOp>(op))
    buildPagedKernel(builder, paged, begin, end, *target);
  else
    buildLoopKernel(builder, cast<linalg::LinalgOp>(op), begin, end);
}

func::FuncOp Outliner::getKernel(Operation *op, StringRef name,
                                 ValueRange arguments) {
  OpBuilder builder(op->getContext());
  SmallVector<Type> types(target ? 2 : 0, builder.getIndexType());
  llvm::append_range(types, arguments.getTypes());
  OwningOpRef<func::FuncOp> kernel = func::FuncOp::create(
      builder, op->getLoc(), name, builder.getFunctionType(types, {}));
  kernel->setPrivate();
  kernel.get()->setAttr(attr::kKernel, builder.getUnitAttr());
  builder.setInsertionPointToStart(kernel->addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, kernel->getArguments().take_back(arguments.size()));
  for (Value constant : getOperandsAndCaptures(op))
    if (!mapping.contains(constant))
      builder.clone(*constant.getDefiningOp(), mapping);
  Operation *copy = builder.clone(*op, mapping);
  func::ReturnOp::create(builder, op->getLoc());

  func::FuncOp &shared = kernels[getIdentity(*kernel)];
  if (shared)
    return shared;
  buildKernel(copy, *kernel);
  copy->erase();
  shared = kernel.release();
  symbols.insert(shared);
  return shared;
}

void Outliner::outline(Operation *op) {
  IRRewriter rewriter(op);
  Location loc = op->getLoc();
  if (auto copy = dyn_cast<memref::CopyOp>(op)) {
    op = rewriter.replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                     copy.getTarget());
    rewriter.setInsertionPoint(op);
  }
  if (isa<PagedAttentionOp>(op) && !op->hasAttr(kStoresPages)) {
    Operation *stores = rewriter.clone(*op);
    stores->setAttr(kStoresPages, rewriter.getUnitAttr());
    outline(stores);
  }
  SmallVector<OpFoldResult> sizes = getLoopSizes(rewriter, op);
  Value work = arith::ConstantIndexOp::create(rewriter, loc, getStepCost(op));
  for (OpFoldResult size : sizes)
    work = rewriter.createOrFold<arith::MulIOp>(
        loc, work, getValueOrCreateConstantIndexOp(rewriter, loc, size));
  Value tasks = countTasks(rewriter, op);

  auto arguments =
      llvm::filter_to_vector(getOperandsAndCaptures(op), [](Value value) {
        return !matchPattern(value, m_Constant());
      });
  func::FuncOp kernel = getKernel(op, getKernelName(op, sizes), arguments);
  SymbolRefAttr symbol = SymbolRefAttr::get(kernel);
  if (!target)
    symbol = SymbolRefAttr::get(SymbolTable::getSymbolName(symbols.getOp()),
                                FlatSymbolRefAttr::get(kernel));
  rewriter.replaceOpWithNewOp<LaunchOp>(op, symbol, tasks, work, arguments);
}

static LogicalResult checkTarget(Operation *op, const HostTarget *target) {
  auto gemm = dyn_cast<GemmOp>(op);
  bool isForGpu = gemm ? gemm.getLibrary().has_value() : isa<ConvolutionOp>(op);
  bool isForHost =
      gemm && !isForGpu &&
      (gemm.isPacked() || gemm.getRouted() || !gemm.getBodies().empty());
  if (target ? isForGpu : isForHost)
    return op->emitError("this op was made for another device; give every "
                         "pass the same one");
  return gemm && target ? checkGemmTarget(gemm, *target) : success();
}

static SmallVector<Operation *> findCompute(ModuleOp module) {
  SmallVector<Operation *> ops;
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr(attr::kResults))
      function.walk([&](Operation *op) {
        if (isa<linalg::LinalgOp, memref::CopyOp, GemmOp, TiledAttentionOp,
                ConvolutionOp, PagedAttentionOp>(op))
          ops.push_back(op);
      });
  return ops;
}

/// Leaves out the products that cuBLASLt always takes.
static SmallVector<Operation *> callLibraries(ModuleOp module) {
  for (Operation *op : findCompute(module))
    TypeSwitch<Operation *>(op).Case<TiledAttentionOp, ConvolutionOp>(
        [](auto own) { cuda::offerToLibrary(own); });
  return llvm::filter_to_vector(findCompute(module), [](Operation *op) {
    auto gemm = dyn_cast<GemmOp>(op);
    return !gemm || gemm.isPacked() || gemm.getRouted();
  });
}

namespace {
struct OutlineKernelsPass
    : baton::impl::OutlineKernelsPassBase<OutlineKernelsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<HostTarget> target = HostTarget::get(targetCpu, module.getLoc());
    if (failed(target))
      return signalPassFailure();
    bool onHost = device == Device::Host;
    SmallVector<Operation *> ops = findCompute(module);
    for (Operation *op : ops)
      if (failed(checkTarget(op, onHost ? &*target : nullptr)))
        return signalPassFailure();
    if (!onHost)
      ops = callLibraries(module);
    if (!onHost && !getCudaKernels(module))
      SymbolTable(module).insert(ModuleOp::create(module.getLoc(), "kernels"));
    Outliner outliner(onHost ? module : getCudaKernels(module),
                      onHost ? &*target : nullptr);
    for (Operation *op : ops)
      outliner.outline(op);
  }
};
} // namespace
