// The rules by which the batch passes through each kind of op.

#include "baton/Analysis/BatchAxis.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

static OpAxes refuse(StringRef reason) { return {{}, {}, {}, reason}; }

static OpAxes withoutAxes(Operation *op) {
  OpAxes axes;
  axes.operands.resize(op->getNumOperands());
  axes.results.resize(op->getNumResults());
  return axes;
}

constexpr StringLiteral kMisplacesRows =
    "a rowwise function takes the batch as a leading '?', and this call passes "
    "it elsewhere";
constexpr StringLiteral kPicksRows = "it picks out some of the rows";

static OpAxes followLoop(linalg::LinalgOp op, const BatchAxis &loop) {
  OpAxes axes = withoutAxes(op);
  axes.loop = loop;
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<BatchAxis> &axis = axes.operands[operand.getOperandNumber()];
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (auto [dim, expr] : llvm::enumerate(map.getResults())) {
      if (!expr.isFunctionOfDim(loop.dim))
        continue;
      if (!isa<AffineDimExpr>(expr) || axis)
        return refuse("it indexes an operand by more than the row itself");
      axis = loop.at(dim);
    }
    if (!op.isDpsInit(&operand))
      continue;
    if (!axis)
      return refuse("it reduces over the batch");
    axes.results[op.getTiedOpResult(&operand).getResultNumber()] = axis;
  }
  return axes;
}

static OpAxes followLinalg(linalg::LinalgOp op, OpOperand &operand,
                           const BatchAxis &axis) {
  AffineExpr expr = op.getMatchingIndexingMap(&operand).getResult(axis.dim);
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return followLoop(op, axis.at(loop.getPosition()));
  return refuse(isa<AffineConstantExpr>(expr)
                    ? kPicksRows
                    : "it reads rows other than the one that it writes");
}

/// Passes between a collapsed tensor and its expanded form, either way.
static OpAxes followReshape(Operation *op, Value expanded,
                            ArrayRef<ReassociationIndices> groups,
                            bool knownIsExpanded, const BatchAxis &axis,
                            SymbolicSizes &sizes) {
  auto product = [&](ArrayRef<int64_t> dims) {
    Polynomial result = 1;
    for (int64_t dim : dims)
      result = result * sizes.getSize(expanded, dim);
    return result;
  };
  for (auto [collapsedDim, group] : llvm::enumerate(groups)) {
    for (auto [position, expandedDim] : llvm::enumerate(group)) {
      if (axis.dim != (knownIsExpanded ? expandedDim : collapsedDim))
        continue;
      Polynomial before = product(ArrayRef(group).take_front(position));
      Polynomial after = product(ArrayRef(group).drop_front(position + 1));
      BatchAxis wide = axis.at(expandedDim);
      BatchAxis flat = axis.at(collapsedDim);
      if (knownIsExpanded) {
        flat.outer = before * axis.outer;
        flat.inner = axis.inner * after;
      } else {
        std::optional<Polynomial> outer = axis.outer.divideExactly(before);
        std::optional<Polynomial> inner = axis.inner.divideExactly(after);
        if (!outer || !inner)
          continue;
        wide.outer = *outer;
        wide.inner = *inner;
      }
      OpAxes axes = withoutAxes(op);
      bool expands = isa<tensor::ExpandShapeOp>(op);
      axes.operands[0] = expands ? flat : wide;
      axes.results[0] = expands ? wide : flat;
      return axes;
    }
  }
  return refuse("it spreads the batch over several dimensions");
}

/// Passes between a tensor and a slice of it, either way.
template <typename SliceOp>
static OpAxes followSlice(SliceOp op, Value whole, bool knownIsWhole,
                          const BatchAxis &axis, SymbolicSizes &sizes) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  unsigned sliceDim = 0;
  for (unsigned dim = 0; dim < dropped.size(); sliceDim += !dropped[dim++]) {
    if (dropped[dim] || axis.dim != (knownIsWhole ? dim : sliceDim))
      continue;
    if (sizes.getValue(op.getMixedOffsets()[dim]) != 0 ||
        sizes.getValue(op.getMixedStrides()[dim]) != 1 ||
        sizes.getValue(op.getMixedSizes()[dim]) != sizes.getSize(whole, dim))
      break;
    OpAxes axes = withoutAxes(op);
    if constexpr (std::is_same_v<SliceOp, tensor::ExtractSliceOp>) {
      axes.operands[0] = axis.at(dim);
      axes.results[0] = axis.at(sliceDim);
    } else {
      axes.operands[0] = axis.at(sliceDim);
      axes.operands[1] = axes.results[0] = axis.at(dim);
    }
    return axes;
  }
  return refuse(kPicksRows);
}

static OpAxes followExternal(ExternalOp op, OpOperand &known,
                             const BatchAxis &axis) {
  if (!op.getRows())
    return refuse("it calls an external function that is not marked "
                  "baton.rowwise");
  if (axis.dim != 0 || !op.hasRows(known.getOperandNumber()))
    return refuse(kMisplacesRows);
  OpAxes axes = withoutAxes(op);
  for (auto [i, slot] : llvm::enumerate(axes.operands))
    if (op.hasRows(i))
      slot = axis;
  for (auto [i, slot] : llvm::enumerate(axes.results))
    slot = axes.operands[op.getInputs().size() + i];
  return axes;
}

/// `known` is one of `op`'s operands, or null for its result.
static OpAxes follow(Operation *op, OpOperand *known, const BatchAxis &axis,
                     SymbolicSizes &sizes) {
  auto sameAxisWhere = [&](function_ref<bool(Value)> hasAxis) {
    OpAxes axes = withoutAxes(op);
    for (auto [value, slot] : llvm::zip(op->getOperands(), axes.operands))
      if (hasAxis(value))
        slot = axis;
    for (auto [value, slot] : llvm::zip(op->getResults(), axes.results))
      if (hasAxis(value))
        slot = axis;
    return axes;
  };
  auto sameAxis = [&] {
    return sameAxisWhere([](Value v) { return !!getTensorType(v); });
  };

  return TypeSwitch<Operation *, OpAxes>(op)
      .Case<tensor::EmptyOp, tensor::CastOp, WaitOp>(
          [&](auto) { return sameAxis(); })
      .Case<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp>([&](auto) {
        return Collective::of(op)->changes(axis.dim)
                   ? refuse("it moves rows between ranks")
                   : sameAxis();
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        return followReshape(op, expand.getResult(),
                             expand.getReassociationIndices(), !known, axis,
                             sizes);
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        return followReshape(op, collapse.getSrc(),
                             collapse.getReassociationIndices(),
                             known != nullptr, axis, sizes);
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        return followSlice(slice, slice.getSource(), known != nullptr, axis,
                           sizes);
      })
      .Case([&](tensor::InsertSliceOp slice) {
        return followSlice(slice, slice.getDest(),
                           known != &slice.getSourceMutable(), axis, sizes);
      })
      .Case([&](tensor::PadOp pad) {
        if (sizes.getValue(pad.getMixedLowPad()[axis.dim]) != 0 ||
            sizes.getValue(pad.getMixedHighPad()[axis.dim]) != 0)
          return refuse("it pads the batch");
        return sameAxis();
      })
      .Case([&](tensor::ConcatOp concat) {
        return concat.getDim() == axis.dim
                   ? refuse("it concatenates along the batch")
                   : sameAxis();
      })
      .Case([&](func::CallOp) {
        if (axis.dim != 0 || (known && !hasDynamicRows(known->get())))
          return refuse(kMisplacesRows);
        return sameAxisWhere(hasDynamicRows);
      })
      .Case([&](ExternalOp call) { return followExternal(call, *known, axis); })
      .Case<tensor::ExtractOp, tensor::InsertOp>(
          [&](auto) { return refuse(kPicksRows); })
      .Default(refuse("Baton cannot follow the batch through it"));
}

OpAxes baton::followFromOperand(OpOperand &operand, const BatchAxis &axis,
                                SymbolicSizes &sizes) {
  if (auto op = dyn_cast<linalg::LinalgOp>(operand.getOwner()))
    return followLinalg(op, operand, axis);
  return follow(operand.getOwner(), &operand, axis, sizes);
}

OpAxes baton::followFromResult(OpResult result, const BatchAxis &axis,
                               SymbolicSizes &sizes) {
  if (auto op = dyn_cast<linalg::LinalgOp>(result.getOwner()))
    return followLinalg(op, *op.getDpsInitOperand(result.getResultNumber()),
                        axis);
  if (auto op = dyn_cast<ExternalOp>(result.getOwner()))
    return followExternal(op, op.getOutputsMutable()[result.getResultNumber()],
                          axis);
  OpAxes axes = follow(result.getOwner(), nullptr, axis, sizes);
  if (axes.refusal.empty() && axes.results[result.getResultNumber()] != axis)
    return refuse("its result is not one row per row");
  return axes;
}

std::optional<unsigned> baton::findCountingDim(DenseIntElementsAttr values) {
  ArrayRef<int64_t> shape = values.getType().getShape();
  int64_t stride = 1;
  for (unsigned dim = shape.size(); dim-- > 0; stride *= shape[dim])
    if (shape[dim] > 1 &&
        llvm::all_of(llvm::enumerate(values), [&](const auto &element) {
          return element.value().getSExtValue() ==
                 static_cast<int64_t>(element.index()) / stride % shape[dim];
        }))
      return dim;
  return std::nullopt;
}

static std::optional<unsigned> getLoopOfIndex(Value index);

/// The dimension along which `tensor` holds 0, 1, 2, ..., if it does.
static std::optional<unsigned> getCountingDim(Value tensor) {
  Operation *producer = tensor.getDefiningOp();
  if (DenseIntElementsAttr values; matchPattern(tensor, m_Constant(&values)))
    return findCountingDim(values);
  if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(producer)) {
    std::optional<unsigned> dim = getCountingDim(expand.getSrc());
    if (!dim)
      return std::nullopt;
    ReassociationIndices group = expand.getReassociationIndices()[*dim];
    llvm::erase_if(
        group, [&](int64_t d) { return expand.getType().getDimSize(d) == 1; });
    return group.size() == 1 ? std::optional<unsigned>(group[0]) : std::nullopt;
  }
  auto op = dyn_cast_if_present<linalg::LinalgOp>(producer);
  if (!op || op->getNumResults() != 1 || op.getNumReductionLoops() != 0)
    return std::nullopt;
  std::optional<unsigned> loop =
      getLoopOfIndex(op.getBlock()->getTerminator()->getOperand(0));
  if (!loop)
    return std::nullopt;
  return op.getIndexingMapMatchingResult(op->getResult(0))
      .getResultPosition(getAffineDimExpr(*loop, op.getContext()));
}

/// The loop whose counter `index` equals, seeing through what exporters write
/// around an index: casts, an arange, and wrapping of negative values.
static std::optional<unsigned> getLoopOfIndex(Value index) {
  if (auto argument = dyn_cast<BlockArgument>(index)) {
    auto op = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    if (!op || argument.getArgNumber() >= op.getNumDpsInputs())
      return std::nullopt;
    OpOperand *operand = op.getDpsInputOperand(argument.getArgNumber());
    std::optional<unsigned> dim = getCountingDim(operand->get());
    if (!dim)
      return std::nullopt;
    auto loop = dyn_cast<AffineDimExpr>(
        op.getMatchingIndexingMap(operand).getResult(*dim));
    return loop ? std::optional(loop.getPosition()) : std::nullopt;
  }
  Operation *op = index.getDefiningOp();
  if (auto counter = dyn_cast<linalg::IndexOp>(op))
    return counter.getDim();
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp>(op) &&
      getElementBytes(index.getType()) >= 4)
    return getLoopOfIndex(op->getOperand(0));
  auto select = dyn_cast<arith::SelectOp>(op);
  auto test = select ? select.getCondition().getDefiningOp<arith::CmpIOp>()
                     : arith::CmpIOp();
  if (!test || !isZeroInteger(test.getRhs()) || !getLoopOfIndex(test.getLhs()))
    return std::nullopt;
  if (test.getPredicate() == arith::CmpIPredicate::slt)
    return getLoopOfIndex(select.getFalseValue());
  if (test.getPredicate() == arith::CmpIPredicate::sge)
    return getLoopOfIndex(select.getTrueValue());
  return std::nullopt;
}

OpAxes baton::followFromRead(tensor::ExtractOp read, const BatchAxis &axis,
                             SymbolicSizes &sizes) {
  auto op = read->getParentOfType<linalg::LinalgOp>();
  Value index = read.getIndices()[axis.dim];
  Polynomial size = sizes.getSize(read.getTensor(), axis.dim);
  // `size == 1 ? 0 : i` is how a '?' is broadcast, and here the sizes match.
  if (auto select = index.getDefiningOp<arith::SelectOp>())
    if (auto test = select.getCondition().getDefiningOp<arith::CmpIOp>())
      if (test.getPredicate() == arith::CmpIPredicate::eq &&
          sizes.getValue(test.getLhs()) == size &&
          isOneInteger(test.getRhs()) && isZeroInteger(select.getTrueValue()))
        index = select.getFalseValue();
  std::optional<unsigned> loop = getLoopOfIndex(index);
  if (!loop)
    return refuse("it reads rows other than the one that it writes");
  Value operand;
  unsigned dim = 0;
  if (failed(op.mapIterationSpaceDimToOperandDim(*loop, operand, dim)) ||
      sizes.getSize(operand, dim) != size)
    return refuse(kPicksRows);
  return followLoop(op, axis.at(*loop));
}
