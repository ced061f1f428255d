// Keeps the host's code away from memory that only a GPU can touch.

#include "baton/Dialect/Program.h"
#include "baton/Targets/Passes.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SEPARATEMEMORYPASS
#include "baton/Targets/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kMaxStackElements = 256;

static bool runsOnHost(Operation *op) {
  return !op->getParentOfType<linalg::LinalgOp>();
}

static bool isUsedOnlyByHost(Value buffer) {
  return llvm::all_of(buffer.getUsers(), [](Operation *user) {
    if (auto cast = dyn_cast<memref::CastOp>(user))
      return isUsedOnlyByHost(cast);
    return runsOnHost(user) && isa<memref::LoadOp, memref::StoreOp,
                                   memref::DimOp, memref::DeallocOp>(user);
  });
}

static bool isHostMemory(Value buffer) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  return isa_and_present<memref::AllocaOp, memref::GetGlobalOp>(
      buffer.getDefiningOp());
}

/// Deallocation in loops keeps its books in such buffers, and on the GPU each
/// look at them would be a wait.
static void keepSmallBuffersOnHost(func::FuncOp function) {
  auto rewriter = IRRewriter(OpBuilder::atBlockBegin(&function.front()));
  SmallVector<memref::AllocOp> allocs;
  function.walk([&](memref::AllocOp alloc) {
    if (alloc.getType().hasStaticShape() &&
        alloc.getType().getNumElements() <= kMaxStackElements &&
        isUsedOnlyByHost(alloc))
      allocs.push_back(alloc);
  });
  for (memref::AllocOp alloc : allocs) {
    rewriter.setInsertionPointToStart(&function.front());
    rewriter.replaceOpWithNewOp<memref::AllocaOp>(alloc, alloc.getType());
  }
  function.walk([](memref::DeallocOp dealloc) {
    if (isHostMemory(dealloc.getMemref()))
      dealloc.erase();
  });
}

static void mirrorConstant(memref::GetGlobalOp constant) {
  while (!runsOnHost(constant))
    constant->moveBefore(constant->getParentOp());
  OpBuilder builder(constant.getContext());
  builder.setInsertionPointAfter(constant);
  auto mirror = MirrorOp::create(builder, constant.getLoc(), constant);
  constant.getResult().replaceUsesWithIf(mirror, [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return user != mirror && !(isa<memref::LoadOp>(user) && runsOnHost(user));
  });
}

template <typename Access>
static Value viewElement(OpBuilder &builder, Access access) {
  SmallVector<OpFoldResult> offsets = getAsOpFoldResult(access.getIndices());
  if (offsets.empty())
    return access.getMemRef();
  SmallVector<OpFoldResult> ones(offsets.size(), builder.getIndexAttr(1));
  return memref::SubViewOp::create(
      builder, access.getLoc(),
      memref::SubViewOp::inferRankReducedResultType({}, access.getMemRefType(),
                                                    offsets, ones, ones),
      access.getMemRef(), offsets, ones, ones);
}

/// cuBLASLt takes matrices whose rows are contiguous and in order.
static void makeRowsContiguous(OpOperand &operand) {
  Operation *gemm = operand.getOwner();
  Value matrix = operand.get();
  auto type = cast<MemRefType>(matrix.getType());
  if (type.isLastDimUnitStride())
    return;
  ImplicitLocOpBuilder b(gemm->getLoc(), gemm);
  operand.set(memref::AllocOp::create(
      b, memref::getMixedSizes(b, b.getLoc(), matrix), type.getElementType()));
  memref::CopyOp::create(b, matrix, operand.get());
  b.setInsertionPointAfter(gemm);
  memref::DeallocOp::create(b, operand.get());
}

static void separate(func::FuncOp function) {
  // A reshape's lowering would read its sizes through a pointer.
  RewritePatternSet patterns(function.getContext());
  memref::populateExpandOpsPatterns(patterns);
  walkAndApplyPatterns(function, std::move(patterns));
  keepSmallBuffersOnHost(function);

  SmallVector<memref::GetGlobalOp> constants;
  function.walk([&](memref::GetGlobalOp op) { constants.push_back(op); });
  llvm::for_each(constants, mirrorConstant);

  IRRewriter rewriter(function.getContext());
  SmallVector<GemmOp> gemms;
  function.walk([&](Operation *op) {
    if (!runsOnHost(op))
      return;
    rewriter.setInsertionPoint(op);
    if (auto load = dyn_cast<memref::LoadOp>(op);
        load && !isHostMemory(load.getMemRef()))
      rewriter.replaceOpWithNewOp<ReadOp>(load, load.getType(),
                                          viewElement(rewriter, load));
    else if (auto store = dyn_cast<memref::StoreOp>(op);
             store && !isHostMemory(store.getMemRef()))
      rewriter.replaceOpWithNewOp<linalg::FillOp>(store, store.getValue(),
                                                  viewElement(rewriter, store));
    else if (auto gemm = dyn_cast<GemmOp>(op))
      gemms.push_back(gemm);
  });
  for (GemmOp gemm : gemms) {
    makeRowsContiguous(gemm.getLhsMutable());
    makeRowsContiguous(gemm.getRhsMutable());
  }
}

namespace {
struct SeparateMemoryPass
    : baton::impl::SeparateMemoryPassBase<SeparateMemoryPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function->hasAttr(attr::kResults))
        separate(function);
  }
};
} // namespace
