// The axis rules of upstream's ops and of the baton dialect's.

#include "baton/Analysis/AxisRules.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::baton;

static int64_t getRank(Value value) {
  RankedTensorType type = getTensorType(value);
  return type ? type.getRank() : 0;
}

/// For an op whose tensors have one rank. `whyNot` is empty for a dimension
/// that they share.
static AxisRule getRuleByDim(Operation *op,
                             function_ref<StringRef(int64_t)> whyNot) {
  AxisRule rule(op);
  int64_t rank = 0;
  for (unsigned port : llvm::seq(rule.countPorts()))
    rank = std::max(rank, getRank(rule.getValue(port)));
  for (int64_t dim : llvm::seq(rank)) {
    StringRef reason = whyNot(dim);
    unsigned shared = rule.addParallel();
    for (unsigned port : llvm::seq(rule.countPorts()))
      if (dim < getRank(rule.getValue(port)))
        rule.append(port, reason.empty() ? shared : rule.addMixed(reason));
  }
  return rule;
}

static AxisRule getLinalgRule(linalg::LinalgOp op) {
  AxisRule rule(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    auto isInSum = [&](AffineMap map) {
      return llvm::any_of(map.getResults(), [&](AffineExpr expr) {
        return !isa<AffineDimExpr>(expr) && expr.isFunctionOfDim(loop);
      });
    };
    auto has = [&](AffineMap map) { return map.isFunctionOfDim(loop); };
    if (llvm::any_of(maps, isInSum))
      rule.addMixed(kIndexesByMore);
    else if (llvm::all_of(ArrayRef(maps).take_back(op.getNumDpsInits()), has))
      rule.addParallel();
    else
      rule.addReduced();
  }
  for (auto [port, map] : llvm::enumerate(maps))
    for (AffineExpr expr : map.getResults()) {
      auto loop = dyn_cast<AffineDimExpr>(expr);
      rule.append(port, loop ? loop.getPosition()
                             : rule.addMixed(isa<AffineConstantExpr>(expr)
                                                 ? kPicksRows
                                                 : kReadsOtherRows));
    }
  rule.copyDestinations();
  return rule;
}

template <typename Op>
static AxisRule getReshapeRule(Op op) {
  AxisRule rule(op);
  unsigned flat = 0, wide = rule.getResultPort(0);
  if (isa<tensor::CollapseShapeOp>(*op))
    std::swap(flat, wide);
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    AxisRule::Dim factors;
    while (factors.size() < group.size())
      rule.append(wide, factors.emplace_back(rule.addParallel()));
    rule.append(flat, factors);
  }
  return rule;
}

template <typename Op>
static AxisRule getSliceRule(Op op, SizeFacts &facts) {
  AxisRule rule(op);
  unsigned part = rule.getResultPort(0), whole = 0;
  bool inserts = isa<tensor::InsertSliceOp>(*op);
  if (inserts)
    std::tie(part, whole) = std::pair(0, 1);
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (unsigned dim : llvm::seq(dropped.size())) {
    bool isAll =
        !dropped[dim] && facts.isConstant(op.getMixedOffsets()[dim], 0) &&
        facts.isConstant(op.getMixedStrides()[dim], 1) &&
        facts.isSizeOf(op.getMixedSizes()[dim], rule.getValue(whole), dim);
    unsigned factor = isAll ? rule.addParallel() : rule.addMixed(kPicksRows);
    rule.append(whole, factor);
    if (!dropped[dim])
      rule.append(part, isAll ? factor : rule.addMixed(kPicksRows));
  }
  if (inserts)
    rule.copyDestinations();
  return rule;
}

/// For a call whose author has promised that its rows are independent.
static AxisRule getRowwiseRule(Operation *op,
                               function_ref<bool(unsigned)> hasRows) {
  AxisRule rule(op);
  unsigned rows = rule.addParallel();
  for (unsigned port : llvm::seq(rule.countPorts()))
    for (int64_t dim : llvm::seq(getRank(rule.getValue(port))))
      rule.append(port,
                  dim == 0 && hasRows(port)
                      ? rows
                      : rule.addMixed("a rowwise function takes {0} as a "
                                      "leading '?', and this call passes it "
                                      "elsewhere"));
  return rule;
}

template <typename Op>
static AxisRule getRule(Op op, SizeFacts &facts) {
  if constexpr (llvm::is_one_of<Op, tensor::ExpandShapeOp,
                                tensor::CollapseShapeOp>::value)
    return getReshapeRule(op);
  else if constexpr (llvm::is_one_of<Op, tensor::ExtractSliceOp,
                                     tensor::InsertSliceOp>::value)
    return getSliceRule(op, facts);
  else if constexpr (llvm::is_one_of<Op, tensor::ExtractOp,
                                     tensor::InsertOp>::value)
    return getRuleByDim(op, [](int64_t) { return kPicksRows; });
  else if constexpr (llvm::is_one_of<Op, tensor::EmptyOp, tensor::CastOp,
                                     WaitOp, arith::SelectOp>::value)
    return getRuleByDim(op, [](int64_t) { return ""; });
  else if constexpr (llvm::is_one_of<Op, AllReduceOp, AllGatherOp,
                                     ReduceScatterOp, AllToAllOp>::value)
    return getRuleByDim(op, [&](int64_t dim) {
      return Collective::of(op)->changes(dim) ? "it moves rows between ranks"
                                              : "";
    });
  else
    return getLinalgRule(cast<linalg::LinalgOp>(*op));
}

static AxisRule getRule(tensor::PadOp op, SizeFacts &facts) {
  return getRuleByDim(op, [&](int64_t dim) {
    return facts.isConstant(op.getMixedLowPad()[dim], 0) &&
                   facts.isConstant(op.getMixedHighPad()[dim], 0)
               ? ""
               : "it pads {0}";
  });
}

static AxisRule getRule(tensor::ConcatOp op, SizeFacts &) {
  return getRuleByDim(op, [&](int64_t dim) {
    return op.getDimAttr().getInt() == dim ? "it concatenates along {0}" : "";
  });
}

/// Only calls to rowwise functions are left by the import.
static AxisRule getRule(func::CallOp op, SizeFacts &) {
  AxisRule ports(op);
  return getRowwiseRule(
      op, [&](unsigned port) { return hasDynamicRows(ports.getValue(port)); });
}

static AxisRule getRule(ExternalOp op, SizeFacts &) {
  if (!op.getRows())
    return getRuleByDim(op, [](int64_t) {
      return "it calls an external function that is not marked baton.rowwise";
    });
  return getRowwiseRule(op, [&](unsigned port) {
    return op.hasRows(port < op->getNumOperands() ? port
                                                  : port - op->getNumResults());
  });
}

namespace {
template <typename Op>
struct Model : AxisOpInterface::ExternalModel<Model<Op>, Op> {
  AxisRule getAxisRule(Operation *op, SizeFacts &facts) const {
    return getRule(cast<Op>(op), facts);
  }
};
} // namespace

template <typename Dialect, typename... Ops>
static void attach(MLIRContext *context, Dialect *) {
  (Ops::template attachInterface<Model<Ops>>(*context), ...);
}

void baton::registerAxisRules(DialectRegistry &registry) {
  registry.addExtension(attach<linalg::LinalgDialect,
#define GET_OP_LIST
#include "mlir/Dialect/Linalg/IR/LinalgStructuredOps.cpp.inc"
                               >);
  registry.addExtension(
      attach<tensor::TensorDialect, tensor::CastOp, tensor::CollapseShapeOp,
             tensor::ConcatOp, tensor::EmptyOp, tensor::ExpandShapeOp,
             tensor::ExtractOp, tensor::ExtractSliceOp, tensor::InsertOp,
             tensor::InsertSliceOp, tensor::PadOp>);
  registry.addExtension(attach<arith::ArithDialect, arith::SelectOp>);
  registry.addExtension(attach<func::FuncDialect, func::CallOp>);
  registry.addExtension(
      attach<BatonDialect, AllGatherOp, AllReduceOp, AllToAllOp, ExternalOp,
             ReduceScatterOp, WaitOp>);
}
