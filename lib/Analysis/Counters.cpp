// Recognises the indices that are a loop's own counter.

#include "baton/Analysis/Counters.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::baton;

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

std::optional<unsigned> baton::getLoopOfIndex(Value index) {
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
