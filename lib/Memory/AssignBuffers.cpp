// Gives the runtime's buffers to the tensors at a function's edges, and lets
// one-shot bufferization do the rest.

#include "InsertChains.h"
#include "StateBuffers.h"
#include "WeightArguments.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::baton {
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;
using namespace mlir::bufferization;

static MemRefType getDenseType(Type shaped) {
  auto type = cast<ShapedType>(shaped);
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// Gives each use of an empty or filled tensor its own, made just before it.
/// Shared, they would be copied, and would live as long as all their uses.
static void unshareDestinations(func::FuncOp function) {
  OpBuilder builder(function.getContext());
  function.walk([&](arith::ConstantOp constant) {
    auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
    if (!splat)
      return;
    builder.setInsertionPoint(constant);
    Location loc = constant.getLoc();
    Value scalar = arith::ConstantOp::create(builder, loc,
                                             splat.getSplatValue<TypedAttr>());
    Value empty =
        tensor::EmptyOp::create(builder, loc, splat.getType(), ValueRange());
    constant->replaceAllUsesWith(
        linalg::FillOp::create(builder, loc, scalar, empty));
    constant.erase();
  });
  auto copyToEachUse = [&](Operation *op) {
    for (OpOperand &use : llvm::make_early_inc_range(op->getUses())) {
      auto user = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
      if (!user || !user.isDpsInit(&use))
        continue;
      builder.setInsertionPoint(user);
      use.set(builder.clone(*op)->getResult(0));
    }
    if (op->use_empty())
      op->erase();
  };
  SmallVector<Operation *> fills;
  function.walk([&](linalg::FillOp fill) {
    if (fill.output().getDefiningOp<tensor::EmptyOp>())
      fills.push_back(fill);
  });
  llvm::for_each(fills, copyToEachUse);
  SmallVector<Operation *> empties;
  function.walk([&](tensor::EmptyOp empty) { empties.push_back(empty); });
  llvm::for_each(empties, copyToEachUse);
}

/// Without asking a reshape, so that they are known before the tensor is made.
static Value findSize(OpBuilder &builder, Location loc, Value tensor,
                      int64_t dim) {
  if (auto expand = tensor.getDefiningOp<tensor::ExpandShapeOp>())
    return getValueOrCreateConstantIndexOp(builder, loc,
                                           expand.getMixedOutputShape()[dim]);
  auto collapse = tensor.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse)
    return builder.createOrFold<tensor::DimOp>(loc, tensor, dim);
  Value size = arith::ConstantIndexOp::create(builder, loc, 1);
  for (ReassociationIndices group = collapse.getReassociationIndices()[dim];
       int64_t part : group)
    size = builder.createOrFold<arith::MulIOp>(
        loc, size, findSize(builder, loc, collapse.getSrc(), part));
  return size;
}

template <typename BufferOp, typename... Args>
static Value copyToBuffer(OpBuilder &builder, Location loc, Value tensor,
                          Args... args) {
  MemRefType type = getDenseType(tensor.getType());
  SmallVector<Value> sizes;
  for (int64_t dim : llvm::seq(type.getRank()))
    if (type.isDynamicDim(dim))
      sizes.push_back(findSize(builder, loc, tensor, dim));
  Value buffer = BufferOp::create(builder, loc, type, args..., sizes);
  MaterializeInDestinationOp::create(builder, loc, Type(), tensor, buffer,
                                     /*restrict=*/false, /*writable=*/true);
  return buffer;
}

static ToTensorOp readOnlyTensor(OpBuilder &builder, Value buffer, Type type) {
  return ToTensorOp::create(builder, buffer.getLoc(), type, buffer,
                            /*restrict=*/true, /*writable=*/false);
}

static void bufferizeKeys(func::FuncOp function) {
  // What shares a loop may run in either order.
  auto getOutermostLoop = [](Operation *op) {
    Operation *outermost = op;
    while ((op = op->getParentOfType<LoopLikeOpInterface>()))
      outermost = op;
    return outermost;
  };
  SmallVector<Operation *> ops;
  // Each key's last reload, or the loop that it is in.
  DenseMap<Attribute, std::pair<size_t, Operation *>> lastReloads;
  function.walk([&](Operation *op) {
    if (auto reload = dyn_cast<ReloadOp>(op))
      lastReloads[reload.getKeyAttr()] = {ops.size(), getOutermostLoop(op)};
    if (isa<OffloadOp, ReloadOp>(op))
      ops.push_back(op);
  });
  IRRewriter rewriter(function.getContext());
  for (size_t position = 0; position < ops.size(); ++position) {
    Operation *op = ops[position];
    auto isReloadedLater = [&](Attribute key) {
      auto [last, loop] = lastReloads.lookup(key);
      return loop && (last > position || loop->isProperAncestor(op));
    };
    rewriter.setInsertionPoint(op);
    if (auto reload = dyn_cast<ReloadOp>(op)) {
      op->replaceAllUsesWith(ReloadBufferOp::create(
          rewriter, op->getLoc(), reload.getType(), reload.getKey(),
          !isReloadedLater(reload.getKeyAttr())));
      continue;
    }
    ArrayAttr keys = cast<OffloadOp>(op).getKeys();
    auto made = OffloadBufferOp::create(
        rewriter, op->getLoc(), op->getResultTypes()[0], keys,
        rewriter.getArrayAttr(llvm::filter_to_vector(keys, isReloadedLater)),
        llvm::map_to_vector(op->getOperands(), [&](Value value) {
          return copyToBuffer<MessageBufferOp>(rewriter, op->getLoc(), value);
        }));
    if (Attribute axes = op->getAttr(attr::kBatch))
      made->setAttr(attr::kBatch, axes);
    op->replaceAllUsesWith(made);
  }
  for (Operation *op : ops)
    op->erase();
}

static void bufferizeTransfers(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (auto send = dyn_cast<SendOp>(op)) {
      rewriter.replaceOpWithNewOp<SendBufferOp>(
          send, send.getType(),
          copyToBuffer<MessageBufferOp>(rewriter, op->getLoc(),
                                        send.getValue()),
          send.getPeer(), send.getStageAttr());
    } else if (std::optional<Collective> collective = Collective::of(op)) {
      auto dimension = [&](std::optional<int64_t> dim) {
        return dim ? rewriter.getI64IntegerAttr(*dim) : nullptr;
      };
      SmallVector<Value, 2> buffers(2);
      for (auto [buffer, operand] : llvm::zip(buffers, op->getOperands()))
        buffer = copyToBuffer<MessageBufferOp>(rewriter, op->getLoc(), operand);
      rewriter.replaceOpWithNewOp<CollectiveBufferOp>(
          op, op->getResultTypes()[0], buffers[0], buffers[1],
          op->getAttrOfType<ReductionAttr>("reduction"),
          dimension(collective->split), dimension(collective->concat));
    } else if (auto yield = dyn_cast<YieldOp>(op)) {
      // From here on ops keep their order, so it need not hold any values.
      YieldOp::create(rewriter, op->getLoc(), TypeRange(), ValueRange());
      rewriter.replaceOp(yield, yield.getValues());
    } else if (auto wait = dyn_cast<WaitOp>(op); wait && wait.getValue()) {
      Type type = wait.getValue().getType();
      Value buffer = WaitBufferOp::create(rewriter, op->getLoc(),
                                          getDenseType(type), wait.getTicket());
      rewriter.replaceOp(wait, readOnlyTensor(rewriter, buffer, type));
    }
  });
}

static void bufferizeSignature(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  OpBuilder builder(terminator);
  SmallVector<Attribute> results;
  for (auto [index, value] : llvm::enumerate(terminator->getOperands())) {
    copyToBuffer<ResultBufferOp>(builder, terminator->getLoc(), value, index);
    auto getInteger = [&, index = index](StringRef name) {
      auto integer = function.getResultAttrOfType<IntegerAttr>(index, name);
      return integer ? integer.getValue().trySExtValue() : std::nullopt;
    };
    results.push_back(ResultAttr::get(
        function.getContext(), cast<RankedTensorType>(value.getType()),
        getInteger(attr::kOutput),
        BatchAttr::read(function.getResultAttr(index, attr::kBatch)),
        getInteger(attr::kShard)));
  }
  terminator->setOperands({});
  function.removeResAttrsAttr();
  function->setAttr(attr::kResults, builder.getArrayAttr(results));

  builder.setInsertionPointToStart(&function.front());
  for (Value argument : function.getArguments()) {
    Type type = argument.getType();
    argument.setType(getDenseType(type));
    ToTensorOp tensor = readOnlyTensor(builder, argument, type);
    argument.replaceAllUsesExcept(tensor, tensor);
  }
  function.setFunctionType(
      builder.getFunctionType(function.front().getArgumentTypes(), {}));
}

namespace {
struct AssignBuffersPass
    : baton::impl::AssignBuffersPassBase<AssignBuffersPass> {
  void runOnOperation() override {
    OneShotBufferizationOptions options;
    options.allowReturnAllocsFromLoops = true;
    BufferizationState state;
    for (auto function :
         llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (function->hasAttr(attr::kResults) ||
          !(function->hasAttr(attr::kStage) ||
            function->hasAttr(attr::kPrepare)))
        continue;
      passInlineWeights(function);
      unshareDestinations(function);
      bufferizeInsertChains(function);
      bufferizeKeys(function);
      bufferizeTransfers(function);
      bufferizeSignature(function);
      bufferizeState(function);
      if (failed(runOneShotBufferize(function, options, state)))
        return signalPassFailure();
    }
  }
};
} // namespace
