// Recognises the linalg ops that are matrix products in some layout.

#include "baton/Kernels/Contraction.h"
#include "baton/Analysis/Weights.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::baton;

using Factor = Contraction::Factor;

/// Succeeds if `value` is a function of one tensor's element and of scalars.
static std::optional<Factor> matchFactor(linalg::GenericOp op, Value value) {
  Factor factor;
  factor.value = value;
  SetVector<Value> values;
  values.insert(value);
  for (size_t i = 0; i < values.size(); ++i) {
    if (Value(values[i]).getParentBlock() != op.getBody())
      continue;
    if (Operation *step = values[i].getDefiningOp()) {
      if (!isa<arith::ArithDialect>(step->getDialect()))
        return std::nullopt;
      values.insert_range(step->getOperands());
      continue;
    }
    auto argument = cast<BlockArgument>(values[i]);
    OpOperand *operand = op.getMatchingOpOperand(argument);
    if (op.isScalar(operand))
      continue;
    if (factor.element || op.isDpsInit(operand))
      return std::nullopt;
    factor.element = argument;
    factor.source = operand->get();
    factor.map = op.getMatchingIndexingMap(operand);
  }
  for (Operation &step : *op.getBody())
    if (llvm::any_of(step.getResults(),
                     [&](Value result) { return values.contains(result); }))
      factor.ops.push_back(&step);
  return factor.element ? std::optional(factor) : std::nullopt;
}

/// Reads from the input of the transpose or broadcast that made the factor.
static bool skipRearrangement(Factor &factor) {
  Value source = factor.source;
  SmallVector<AffineExpr> indices(factor.map.getResults());
  // Exporters merge the dimensions along which they have broadcast a weight.
  SmallVector<unsigned> merged;
  if (auto collapse = source.getDefiningOp<tensor::CollapseShapeOp>()) {
    source = collapse.getSrc();
    indices.assign(collapse.getSrcType().getRank(),
                   getAffineConstantExpr(0, source.getContext()));
    for (auto [group, index] : llvm::zip(collapse.getReassociationIndices(),
                                         factor.map.getResults())) {
      auto dims = llvm::filter_to_vector(group, [&](int64_t dim) {
        return collapse.getSrcType().getDimSize(dim) != 1;
      });
      if (dims.size() == 1)
        indices[dims.front()] = index;
      else
        llvm::append_range(merged, dims);
    }
  }
  auto producer = source.getDefiningOp<linalg::GenericOp>();
  if (!producer || !isRearrangement(producer) ||
      !isa<RankedTensorType>(producer.getInputs()[0].getType()))
    return false;
  SmallVector<AffineMap> maps = producer.getIndexingMapsArray();
  AffineMap toInput = maps[0].compose(inversePermutation(maps[1]));
  if (llvm::any_of(merged,
                   [&](unsigned dim) { return toInput.isFunctionOfDim(dim); }))
    return false;
  factor.source = producer.getInputs()[0];
  factor.map = toInput.compose(
      AffineMap::get(factor.map.getNumDims(), 0, indices, source.getContext()));
  return true;
}

static AffineMap zeroUnitLoops(AffineMap map, ArrayRef<int64_t> ranges) {
  SmallVector<AffineExpr> loops;
  for (auto [loop, size] : llvm::enumerate(ranges))
    loops.push_back(size == 1 ? getAffineConstantExpr(0, map.getContext())
                              : getAffineDimExpr(loop, map.getContext()));
  return simplifyAffineMap(
      map.replaceDimsAndSymbols(loops, {}, ranges.size(), 0));
}

bool Factor::isOnlyWidened() const {
  return llvm::all_of(ops, llvm::IsaPred<arith::ExtFOp>);
}

/// The body has to be `out + lhs * rhs` and nothing else.
std::optional<Contraction> Contraction::matchBody(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      !isMemoryEffectFree(op))
    return std::nullopt;
  Value out = op.getRegionOutputArgs()[0];
  Operation *sum = op.getBody()->getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum) ||
      !llvm::is_contained(sum->getOperands(), out) ||
      !(out.getType().isFloat() || out.getType().isInteger(32)))
    return std::nullopt;
  Operation *product =
      sum->getOperand(sum->getOperand(0) == out ? 1 : 0).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  std::optional<Factor> lhs = matchFactor(op, product->getOperand(0));
  std::optional<Factor> rhs = matchFactor(op, product->getOperand(1));
  if (!lhs || !rhs)
    return std::nullopt;
  return Contraction{*lhs, *rhs, op.getIndexingMapsArray().back(), {}, {},
                     {},   {}};
}

std::optional<Contraction> Contraction::match(linalg::GenericOp op) {
  std::optional<Contraction> found = matchBody(op);
  if (!found)
    return std::nullopt;
  auto &[lhs, rhs, outMap, batch, m, n, k] = *found;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  if (!outMap.isProjectedPermutation() || llvm::is_contained(ranges, 0))
    return std::nullopt;
  outMap = zeroUnitLoops(outMap, ranges);
  for (Factor *factor : {&lhs, &rhs}) {
    while (skipRearrangement(*factor))
      ;
    factor->map = zeroUnitLoops(factor->map, ranges);
  }

  // The result is written in place, so its own layout decides the groups.
  for (AffineExpr expr : outMap.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      batch.push_back(loop.getPosition());
  if (!batch.empty() && lhs.map.isFunctionOfDim(batch.back()))
    std::swap(lhs, rhs);
  auto takeOwnLoops = [&](const Factor &owner, const Factor &other) {
    LoopGroup group;
    while (!batch.empty() && owner.map.isFunctionOfDim(batch.back()) &&
           !other.map.isFunctionOfDim(batch.back()))
      group.insert(group.begin(), batch.pop_back_val());
    return group;
  };
  n = takeOwnLoops(rhs, lhs);
  m = takeOwnLoops(lhs, rhs);

  // Summing in the order in which lhs is stored may spare a copy of it.
  SetVector<unsigned> order;
  for (AffineExpr index : lhs.map.getResults())
    index.walk([&](AffineExpr expr) {
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        order.insert(loop.getPosition());
    });
  order.insert_range(llvm::seq<unsigned>(ranges.size()));
  for (unsigned loop : order)
    if (ranges[loop] != 1 && !outMap.isFunctionOfDim(loop))
      k.push_back(loop);

  // A matrix that one row uses once is not worth laying out anew.
  if (n.empty() || k.empty() ||
      (m.empty() && !dependsOnlyOnWeights(rhs.source)))
    return std::nullopt;
  return found;
}

bool baton::hasSkewedRows(GemmOp gemm) {
  constexpr int64_t kLeastColumns = 512;
  ArrayRef<int64_t> out = gemm.getOut().getType().getShape();
  return gemm.getLibrary() && gemm.getFactorType().isFloat(16) &&
         (gemm.getTransposed() || gemm.isPacked()) && !gemm.getRouted() &&
         !gemm.isLhsTransposed() && gemm.getEpilogueInputs().empty() &&
         out[0] == 1 && out[2] >= kLeastColumns && out[2] % kAlignedRow != 0;
}

void baton::generalizeNamedOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](linalg::LinalgOp op) {
    rewriter.setInsertionPoint(op);
    if (!isa<linalg::FillOp>(op))
      (void)linalg::generalizeNamedOp(rewriter, op);
  });
}
