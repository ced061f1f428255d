// Follows an element of a tensor back through views, as indices of some loops.

#include "LoopSpace.h"
#include "baton/Analysis/Weights.h"

#include <cmath>

using namespace mlir;
using namespace mlir::baton;

bool baton::dependsOn(ArrayRef<AffineExpr> indices, unsigned loop) {
  return llvm::any_of(
      indices, [&](AffineExpr index) { return index.isFunctionOfDim(loop); });
}

bool baton::isReshape(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                         tensor::CollapseShapeOp>(op);
}

AffineExpr baton::getInnermostIndex(const Access &access) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(access.tensor.getType()).getShape();
  for (auto [index, size] :
       llvm::reverse(llvm::zip_equal(access.indices, shape)))
    if (size != 1)
      return index;
  return {};
}

AffineExpr LoopSpace::getCounter(unsigned loop) const {
  return sizes[loop] == 1 ? getAffineConstantExpr(0, context)
                          : getAffineDimExpr(loop, context);
}

Indices LoopSpace::getCounters(size_t count) const {
  Indices counters;
  for (unsigned loop : llvm::seq<unsigned>(count))
    counters.push_back(getCounter(loop));
  return counters;
}

std::pair<double, double> LoopSpace::bound(AffineExpr index) const {
  if (auto loop = dyn_cast<AffineDimExpr>(index)) {
    int64_t size = sizes[loop.getPosition()];
    return {0, ShapedType::isDynamic(size) ? INFINITY
                                           : static_cast<double>(size - 1)};
  }
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {constant.getValue(), constant.getValue()};
  auto binary = cast<AffineBinaryOpExpr>(index);
  auto [least, most] = bound(binary.getLHS());
  auto [low, high] = bound(binary.getRHS());
  if (index.getKind() == AffineExprKind::Add)
    return {least + low, most + high};
  if (low != high || low == 0)
    return {-INFINITY, INFINITY};
  if (index.getKind() == AffineExprKind::Mul)
    return std::minmax({least * low, most * low});
  if (low < 0)
    return {-INFINITY, INFINITY};
  if (index.getKind() == AffineExprKind::Mod)
    return {0, low - 1};
  if (index.getKind() == AffineExprKind::FloorDiv)
    return {std::floor(least / low), std::floor(most / low)};
  return {std::ceil(least / low), std::ceil(most / low)};
}

bool LoopSpace::isSurelyBelow(AffineExpr index, int64_t size) const {
  auto [least, most] = bound(index);
  return least >= 0 && most < static_cast<double>(size);
}

static void collectTerms(AffineExpr sum, Indices &terms) {
  if (sum.getKind() != AffineExprKind::Add)
    return terms.push_back(sum);
  collectTerms(cast<AffineBinaryOpExpr>(sum).getLHS(), terms);
  collectTerms(cast<AffineBinaryOpExpr>(sum).getRHS(), terms);
}

AffineExpr LoopSpace::divide(AffineExpr index, int64_t divisor,
                             AffineExprKind kind) const {
  Indices terms;
  collectTerms(index, terms);
  // Terms that stay below a factor of the divisor, and of all the other terms,
  // never carry into the quotient.
  SmallVector<int64_t> factors = {divisor};
  for (AffineExpr term : terms)
    factors.push_back(std::gcd(divisor, term.getLargestKnownDivisor()));
  llvm::sort(factors, std::greater<>());
  for (int64_t factor : factors) {
    AffineExpr coarse = getAffineConstantExpr(0, context), fine = coarse;
    for (AffineExpr term : terms)
      if (term.isMultipleOf(factor))
        coarse = coarse + term.floorDiv(factor);
      else
        fine = fine + term;
    if (factor > 1 && isSurelyBelow(fine, factor))
      return kind == AffineExprKind::Mod
                 ? coarse % (divisor / factor) * factor + fine
                 : coarse.floorDiv(divisor / factor);
  }
  return kind == AffineExprKind::Mod ? index % divisor
                                     : index.floorDiv(divisor);
}

static int countDivisions(AffineExpr index) {
  int count = 0;
  index.walk([&](AffineExpr part) {
    count +=
        isa<AffineBinaryOpExpr>(part) && part.getKind() > AffineExprKind::Mul;
  });
  return count;
}

AffineExpr LoopSpace::simplify(AffineExpr index) const {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return getCounter(loop.getPosition());
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index;
  AffineExpr lhs = simplify(binary.getLHS()), rhs = simplify(binary.getRHS());
  auto constant = dyn_cast<AffineConstantExpr>(rhs);
  AffineExprKind kind = index.getKind();
  if (constant && constant.getValue() > 0 &&
      (kind == AffineExprKind::Mod || kind == AffineExprKind::FloorDiv))
    return divide(lhs, constant.getValue(), kind);
  index = getAffineBinaryOpExpr(kind, lhs, rhs);
  // That multiplies sums out, and joins a quotient and its remainder again.
  AffineExpr flat = simplifyAffineExpr(index, sizes.size(), 0);
  return countDivisions(flat) < std::max(countDivisions(index), 1) ? flat
                                                                   : index;
}

Indices LoopSpace::compose(ArrayRef<AffineExpr> indices,
                           ArrayRef<AffineExpr> counters) const {
  Indices composed;
  for (AffineExpr index : indices)
    composed.push_back(simplify(index.replaceDims(counters)));
  return composed;
}

/// The dimension that no other but those of size 1 precedes, if all that follow
/// it are static and not empty.
static std::optional<size_t> findOutermost(ArrayRef<int64_t> shape) {
  size_t first = 0;
  while (first + 1 < shape.size() && shape[first] == 1)
    ++first;
  if (llvm::any_of(shape.drop_front(std::min(first + 1, shape.size())),
                   [](int64_t size) { return size <= 0; }))
    return std::nullopt;
  return first;
}

std::optional<AffineExpr> LoopSpace::join(ArrayRef<AffineExpr> indices,
                                          ArrayRef<int64_t> shape) const {
  std::optional<size_t> first = findOutermost(shape);
  if (!first)
    return std::nullopt;
  AffineExpr position = getAffineConstantExpr(0, context);
  int64_t stride = 1;
  for (size_t dim = shape.size(); dim-- > *first;) {
    if (shape[dim] != 1)
      position = indices[dim] * stride + position;
    stride *= dim == *first ? 1 : shape[dim];
  }
  return simplify(position);
}

std::optional<Indices> LoopSpace::split(AffineExpr position,
                                        ArrayRef<int64_t> shape) const {
  std::optional<size_t> first = findOutermost(shape);
  if (!first)
    return std::nullopt;
  Indices indices(shape.size(), getAffineConstantExpr(0, context));
  for (size_t dim = shape.size(); dim-- > *first;) {
    if (shape[dim] == 1)
      continue;
    indices[dim] = simplify(dim == *first ? position : position % shape[dim]);
    if (dim != *first)
      position = simplify(position.floorDiv(shape[dim]));
  }
  return indices;
}

static bool readsInside(linalg::GenericOp op) {
  LoopSpace own(op.getContext(), op.getStaticLoopRanges());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (!isa<AffineDimExpr>(index) && !own.isSurelyBelow(index, size))
        return false;
  return true;
}

/// Whether another output carries a value from one of the elements that are
/// `written` to the next, as a scan's total does.
static bool carriesAcross(linalg::GenericOp op, AffineMap written) {
  return llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &other) {
    AffineMap map = op.getMatchingIndexingMap(&other);
    return op.payloadUsesValueFromOperand(&other) &&
           llvm::any_of(written.getResults(), [&](AffineExpr index) {
             return isa<AffineDimExpr>(index) && !map.getResultPosition(index);
           });
  });
}

std::optional<Indices>
LoopSpace::findCounters(OpResult result, ArrayRef<AffineExpr> indices) const {
  auto op = dyn_cast<linalg::GenericOp>(result.getOwner());
  if (!op || !op.hasPureTensorSemantics() || !readsInside(op))
    return std::nullopt;
  AffineMap written = op.getIndexingMapMatchingResult(result);
  if (!written.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      carriesAcross(op, written))
    return std::nullopt;
  Indices counters(op.getNumLoops());
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (size == 1)
      counters[loop] = getAffineConstantExpr(0, context);
  for (auto [own, index, size] :
       llvm::zip(written.getResults(), indices,
                 cast<ShapedType>(result.getType()).getShape()))
    if (auto loop = dyn_cast<AffineDimExpr>(own); loop && size != 1)
      counters[loop.getPosition()] = index;
    else if (size != 1)
      return std::nullopt;
  return counters;
}

bool LoopSpace::skipReshape(Access &access) const {
  Operation *op = access.tensor.getDefiningOp();
  if (!isReshape(op))
    return false;
  auto source = dyn_cast<RankedTensorType>(op->getOperand(0).getType());
  if (!source)
    return false;
  Indices indices;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    for (const ReassociationIndices &group : expand.getReassociationIndices()) {
      std::optional<AffineExpr> position =
          join(ArrayRef(access.indices).slice(group[0], group.size()),
               expand.getType().getShape().slice(group[0], group.size()));
      if (!position)
        return false;
      indices.push_back(*position);
    }
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (auto [group, position] :
         llvm::zip(collapse.getReassociationIndices(), access.indices)) {
      std::optional<Indices> parts =
          split(position, source.getShape().slice(group[0], group.size()));
      if (!parts)
        return false;
      indices.append(*parts);
    }
    indices.resize(source.getRank(), getAffineConstantExpr(0, context));
  } else {
    // A cast that makes a size static has to be checked.
    if (!tensor::preservesStaticInformation(access.tensor.getType(), source))
      return false;
    indices = access.indices;
  }
  access = {op->getOperand(0), indices};
  return true;
}

bool LoopSpace::skipSlice(Access &access) const {
  auto slice = access.tensor.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || !slice.getOffsets().empty() || !slice.getStrides().empty())
    return false;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  const AffineExpr *next = access.indices.begin();
  Indices indices;
  for (auto [dim, offset, stride] :
       llvm::enumerate(slice.getStaticOffsets(), slice.getStaticStrides())) {
    if (offset < 0 || stride < 0)
      return false;
    AffineExpr index =
        dropped[dim] ? getAffineConstantExpr(0, context) : *next++;
    indices.push_back(simplify(index * stride + offset));
  }
  access = {slice.getSource(), indices};
  return true;
}

bool LoopSpace::skipRearrangement(Access &access) const {
  auto op = access.tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || !isRearrangement(op) ||
      !isa<RankedTensorType>(op.getInputs()[0].getType()))
    return false;
  std::optional<Indices> counters =
      findCounters(op->getResult(0), access.indices);
  if (counters)
    access = {op.getInputs()[0],
              compose(op.getIndexingMapsArray()[0].getResults(), *counters)};
  return counters.has_value();
}
