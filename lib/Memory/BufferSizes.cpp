// Works out at compile time how large a stage's buffers will be.

#include "BufferSizes.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

static ShapedType getShapedType(Value value) {
  if (auto ticket = dyn_cast<TicketType>(value.getType()))
    return ticket.getPayload();
  return cast<ShapedType>(value.getType());
}

BufferSizes::BufferSizes(ModuleOp module, int64_t assumed)
    : assumed(assumed), inputs(getInputTypes(module)),
      width(getMeshWidth(module).value_or(1)) {
  if (auto split = baton::getMicrobatches(module)) {
    batch =
        std::max<int64_t>(getInputSize(split.getInput(), split.getDim()), 1);
    microbatches = std::min(split.getCount(), batch);
    rows = llvm::divideCeilSigned(batch, microbatches);
  }
}

int64_t BufferSizes::getInputSize(int64_t input, int64_t dim) {
  return inputs[input].isDynamicDim(dim) ? guess()
                                         : inputs[input].getDimSize(dim);
}

int64_t BufferSizes::getWholeBytes(Type type) {
  auto shaped = cast<ShapedType>(type);
  int64_t bytes = getElementBytes(shaped.getElementType());
  for (int64_t size : shaped.getShape())
    bytes *= ShapedType::isDynamic(size) ? guess() : size;
  return bytes;
}

int64_t BufferSizes::getBytes(Value value) {
  ShapedType type = getShapedType(value);
  int64_t bytes = getElementBytes(type.getElementType());
  for (int64_t dim : llvm::seq(type.getRank()))
    bytes *= std::max<int64_t>(getSize(value, dim), 0);
  return bytes;
}

int64_t BufferSizes::getSize(Value value, int64_t dim) {
  ShapedType type = getShapedType(value);
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  if (std::optional<int64_t> input = getInputIndex(value)) {
    auto argument = cast<BlockArgument>(value);
    auto axis =
        BatchAttr::read(cast<func::FuncOp>(argument.getOwner()->getParentOp())
                            .getArgAttr(argument.getArgNumber(), attr::kBatch));
    int64_t size = getInputSize(*input, dim);
    return axis && axis.getDim() == dim ? size / batch * rows : size;
  }
  Operation *op = value.getDefiningOp();
  // What a loop carries is taken to keep its size, which is not certain.
  auto result = dyn_cast<OpResult>(value);
  if (auto loop = dyn_cast<scf::ForOp>(
          op ? op : value.getParentBlock()->getParentOp())) {
    exact = false;
    return getSize((result ? loop.getTiedLoopInit(result)
                           : loop.getTiedLoopInit(cast<BlockArgument>(value)))
                       ->get(),
                   dim);
  }
  if (!op)
    return guess();
  // Their last operands are the sizes of each `?`.
  if (isa<ArenaOp, MessageBufferOp, ResultBufferOp, RecvOp, memref::AllocOp,
          memref::ViewOp>(op))
    return evaluate(op->getOperands().take_back(
        type.getNumDynamicDims())[type.getDynamicDimIndex(dim)]);
  auto evaluateMixed = [&](OpFoldResult size) {
    std::optional<int64_t> constant = getConstantIntValue(size);
    return constant ? *constant : evaluate(cast<Value>(size));
  };
  if (auto expand = dyn_cast<memref::ExpandShapeOp>(op))
    return evaluateMixed(expand.getMixedOutputShape()[dim]);
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
      slice && slice.getSizes().size() == type.getNumDynamicDims())
    return evaluate(slice.getSizes()[type.getDynamicDimIndex(dim)]);
  if (auto collapse = dyn_cast<memref::CollapseShapeOp>(op)) {
    int64_t size = 1;
    ReassociationIndices merged = collapse.getReassociationIndices()[dim];
    for (int64_t part : merged)
      size *= getSize(collapse.getSrc(), part);
    return size;
  }
  if (isa<WaitBufferOp, memref::CastOp>(op))
    return getSize(op->getOperand(0), dim);
  if (std::optional<Collective> collective = Collective::of(op))
    return getSize(op->getOperand(0), dim) *
           (collective->concat == dim ? width : 1) /
           (collective->split == dim ? width : 1);
  auto reload = dyn_cast<ReloadBufferOp>(op);
  if (!reload)
    return guess();
  // Marked as unknown meanwhile, since a key's size may come from its reload.
  if (!known.try_emplace(value, 0).second)
    return guess();
  int64_t largest = 0;
  op->getParentOfType<func::FuncOp>().walk([&](OffloadBufferOp offload) {
    for (auto [key, buffer] :
         llvm::zip(offload.getKeys(), offload.getBuffers()))
      if (key == reload.getKeyAttr())
        largest = std::max(largest, getSize(buffer, dim));
  });
  known.erase(value);
  return largest;
}

double BufferSizes::countIterations(linalg::LinalgOp op) {
  double count = 1;
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    Value operand;
    unsigned dim = 0;
    if (succeeded(op.mapIterationSpaceDimToOperandDim(loop, operand, dim)))
      count *= static_cast<double>(getSize(operand, dim));
  }
  return count;
}

int64_t BufferSizes::evaluate(Value scalar) {
  if (auto found = known.find(scalar); found != known.end())
    return found->second;
  int64_t value = compute(scalar);
  return known[scalar] = value;
}

int64_t BufferSizes::compute(Value scalar) {
  if (std::optional<int64_t> constant = getConstantIntValue(scalar))
    return *constant;
  Operation *op = scalar.getDefiningOp();
  if (!op)
    return guess();
  if (auto size = dyn_cast<InputSizeOp>(op))
    return getInputSize(size.getInputAttr().getInt(),
                        size.getDimAttr().getInt());
  if (auto microbatch = dyn_cast<MicrobatchOp>(op))
    return scalar == microbatch.getRows() ? rows : 0;
  if (auto dim = dyn_cast<memref::DimOp>(op); dim && dim.getConstantIndex())
    return getSize(dim.getSource(), *dim.getConstantIndex());
  if (op->getNumResults() != 1 || op->getNumRegions() != 0 ||
      !llvm::all_of(op->getOperandTypes(),
                    [](Type type) { return type.isIntOrIndex(); }))
    return guess();
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands())
    operands.push_back(IntegerAttr::get(operand.getType(), evaluate(operand)));
  // Folding may change an op in place.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> folded;
  if (failed((*copy)->fold(operands, folded)) || folded.empty() ||
      folded[0] == OpFoldResult((*copy)->getResult(0)))
    return guess();
  if (auto same = dyn_cast<Value>(folded[0]))
    return evaluate(same);
  std::optional<int64_t> value = getConstantIntValue(folded[0]);
  return value ? *value : guess();
}
