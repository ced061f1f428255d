// Turns the state that a stage loads and stores into arguments that it updates.

#include "StateBuffers.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/State.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::baton;
using ml_program::GlobalOp;

static StateAttr describe(GlobalOp global) {
  Attribute value = global.getValueAttr();
  auto splat = dyn_cast_if_present<SplatElementsAttr>(value);
  bool isStored = value && !splat && !isa<ub::PoisonAttr>(value);
  return StateAttr::get(global.getContext(), global.getSymNameAttr(),
                        isStored ? global.getSymNameAttr() : nullptr,
                        splat ? splat.getSplatValue<TypedAttr>() : nullptr);
}

static Value getBatchSize(ImplicitLocOpBuilder &b, func::FuncOp stage) {
  MicrobatchesAttr split = getMicrobatches(stage->getParentOfType<ModuleOp>());
  return InputSizeOp::create(b, split.getInput(), split.getDim());
}

/// Returns the part of the new argument that the running micro-batch has.
static Value addArgument(ImplicitLocOpBuilder &b, func::FuncOp stage,
                         GlobalOp global) {
  auto type = cast<RankedTensorType>(global.getType());
  auto axis = global->getAttrOfType<BatchAttr>(attr::kBatch);
  SmallVector<int64_t> shape(type.getShape());
  if (axis)
    shape[axis.getDim()] =
        global->getAttrOfType<RowsAttr>(attr::kRows).getTotal();
  (void)stage.insertArgument(
      stage.getNumArguments(), MemRefType::get(shape, type.getElementType()),
      b.getDictionaryAttr(b.getNamedAttr(attr::kState, describe(global))),
      global.getLoc());
  Value whole = stage.getArguments().back();
  if (!axis)
    return whole;
  int64_t dim = axis.getDim();
  auto microbatch = MicrobatchOp::create(b);
  Value each = arith::DivUIOp::create(
      b, arith::ConstantIndexOp::create(b, shape[dim]),
      arith::MaxUIOp::create(b, getBatchSize(b, stage),
                             arith::ConstantIndexOp::create(b, 1)));
  SmallVector<OpFoldResult> offsets(shape.size(), b.getIndexAttr(0));
  SmallVector<OpFoldResult> sizes =
      getAsIndexOpFoldResult(b.getContext(), shape);
  SmallVector<OpFoldResult> strides(shape.size(), b.getIndexAttr(1));
  offsets[dim] = b.createOrFold<arith::MulIOp>(microbatch.getOffset(), each);
  if (type.isDynamicDim(dim))
    sizes[dim] = b.createOrFold<arith::MulIOp>(microbatch.getRows(), each);
  else
    sizes[dim] = b.getIndexAttr(type.getDimSize(dim));
  return memref::SubViewOp::create(b, whole, offsets, sizes, strides);
}

/// The tensors whose buffers `value` may take over.
static SmallVector<Value> findSources(Value value) {
  Operation *op = value.getDefiningOp();
  auto result = dyn_cast<OpResult>(value);
  if (auto loop = dyn_cast<scf::ForOp>(
          op ? op : value.getParentBlock()->getParentOp())) {
    BlockArgument carried = result ? loop.getTiedLoopRegionIterArg(result)
                                   : cast<BlockArgument>(value);
    return {loop.getTiedLoopInit(carried)->get(),
            loop.getTiedLoopYieldedValue(carried)->get()};
  }
  if (auto writer = dyn_cast_if_present<DestinationStyleOpInterface>(op))
    return {writer.getTiedOpOperand(result)->get()};
  SmallVector<Value> sources;
  if (op)
    op->walk([&](Operation *inner) {
      llvm::copy_if(
          inner->getOperands(), std::back_inserter(sources),
          [](Value operand) { return isa<TensorType>(operand.getType()); });
    });
  return sources;
}

static bool mayLieIn(Value value, const DenseSet<Value> &others) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i)
    sources.insert_range(findSources(sources[i]));
  return llvm::any_of(sources,
                      [&](Value source) { return others.contains(source); });
}

static Value isLastMicrobatch(ImplicitLocOpBuilder &b, func::FuncOp stage) {
  auto microbatch = MicrobatchOp::create(b);
  Value end =
      arith::AddIOp::create(b, microbatch.getOffset(), microbatch.getRows());
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, end,
                               getBatchSize(b, stage));
}

void baton::bufferizeState(func::FuncOp stage) {
  struct Write {
    ml_program::GlobalStoreOp store;
    Value old, buffer;
  };
  SmallVector<Write> writes;
  DenseSet<Value> olds;
  for (auto [global, load, store] : findState(stage)) {
    ImplicitLocOpBuilder b(store.getLoc(), load ? load : store.getOperation());
    Value buffer = addArgument(b, stage, global);
    Value old = bufferization::ToTensorOp::create(
        b, global.getType(), buffer, /*restrict=*/true,
        /*writable=*/!store->hasAttr(attr::kOnce));
    if (load) {
      load.replaceAllUsesWith(old);
      load.erase();
    }
    writes.push_back({store, old, buffer});
    olds.insert(old);
  }
  // The writes come after all that reads the old values, other than each other.
  Operation *end = stage.front().getTerminator();
  for (auto [store, old, buffer] : writes) {
    ImplicitLocOpBuilder b(store.getLoc(), end);
    olds.erase(old);
    if (mayLieIn(store.getValue(), olds))
      store.getValueMutable().set(bufferization::AllocTensorOp::create(
          b, cast<RankedTensorType>(old.getType()), ValueRange(),
          store.getValue()));
    olds.insert(old);
  }
  for (auto [store, old, buffer] : writes) {
    ImplicitLocOpBuilder b(store.getLoc(), end);
    if (store->hasAttr(attr::kOnce))
      b.setInsertionPointToStart(
          scf::IfOp::create(b, isLastMicrobatch(b, stage)).thenBlock());
    bufferization::MaterializeInDestinationOp::create(
        b, Type(), store.getValue(), buffer, /*restrict=*/false,
        /*writable=*/true);
    store.erase();
  }
}
