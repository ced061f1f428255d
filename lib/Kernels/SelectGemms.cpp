// Rewrites contractions and convolutions as GEMMs on matrices of rank 3.

#include "baton/Analysis/HostTarget.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

namespace mlir::baton {
#define GEN_PASS_DEF_SELECTGEMMSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

using Factor = Contraction::Factor;
/// The loops that make up each dimension of a matrix.
using Layout = std::array<LoopGroup, 3>;

constexpr int64_t kPackedBlockDepth = 16;
/// Where depth is contiguous: with one cache line of each column at a time,
/// every read would wait for memory.
constexpr int64_t kPackedRunDepth = 64;

/// Merges runs of equal labels. A label of -1 marks a dimension of size 1,
/// which joins a neighbour.
static SmallVector<ReassociationIndices> groupRuns(ArrayRef<int> labels) {
  SmallVector<ReassociationIndices> groups(1);
  int current = -1;
  for (auto [dim, label] : llvm::enumerate(labels)) {
    if (label != -1 && current != -1 && label != current)
      groups.emplace_back();
    current = label == -1 ? current : label;
    groups.back().push_back(static_cast<int64_t>(dim));
  }
  return groups;
}

static SmallVector<ReassociationIndices> groupDims(AffineMap map,
                                                   const Layout &layout) {
  SmallVector<int> labels(map.getNumResults(), -1);
  for (auto [label, expr] : llvm::zip(labels, map.getResults()))
    for (int group = 0; group < 3; ++group)
      if (auto loop = dyn_cast<AffineDimExpr>(expr);
          loop && llvm::is_contained(layout[group], loop.getPosition()))
        label = group;
  return groupRuns(labels);
}

/// Pairs each empty group, a dimension of size 1, with one that is not.
static SmallVector<ReassociationIndices> groupEmptyDims(const Layout &layout) {
  SmallVector<int> labels;
  for (int group = 0; group < 3; ++group)
    labels.push_back(layout[group].empty() ? -1 : group);
  return groupRuns(labels);
}

static bool isOnlyWidened(const Factor &factor) {
  return llvm::all_of(factor.ops, llvm::IsaPred<arith::ExtFOp>);
}

namespace {
class GemmSelector {
public:
  /// `target` is null for a GPU.
  GemmSelector(linalg::GenericOp op, Contraction contraction,
               const HostTarget *target);
  Value build();

private:
  Layout getLayout(const Factor &factor, const LoopGroup &rows,
                   const LoopGroup &columns) const;
  OpFoldResult getSize(const LoopGroup &group);
  Value computeElement(const Factor &factor, Value element, Type type);
  Value buildElementwise(ArrayRef<OpFoldResult> shape, Type type,
                         ValueRange inputs, SmallVector<AffineMap> maps,
                         function_ref<Value(ValueRange)> body);
  Value trimToLoops(const Factor &factor);
  Value buildMatrix(const Factor &factor, const Layout &layout);
  Value buildPanels(const Factor &factor, const Layout &layout);
  Value buildResult(Value product);

  ImplicitLocOpBuilder b;
  linalg::GenericOp op;
  Contraction contraction;
  const HostTarget *target;
  SmallVector<OpFoldResult> loopSizes;
  Type resultType;
  /// Sums of 16-bit floats are kept in f32.
  Type sumType;
  Type factorType;
};
} // namespace

GemmSelector::GemmSelector(linalg::GenericOp op, Contraction contraction,
                           const HostTarget *target)
    : b(op.getLoc(), op), op(op), contraction(std::move(contraction)),
      target(target), resultType(getElementTypeOrSelf(op.getResult(0))),
      sumType(resultType.getIntOrFloatBitWidth() < 32 ? b.getF32Type()
                                                      : resultType),
      factorType(sumType) {
  const auto &[lhs, rhs] =
      std::tie(this->contraction.lhs, this->contraction.rhs);
  // Tensor cores widen 16-bit factors themselves.
  if (!target && sumType.isF32() && isOnlyWidened(lhs) && isOnlyWidened(rhs) &&
      lhs.element.getType() == rhs.element.getType() &&
      !lhs.element.getType().isFloat(8))
    factorType = lhs.element.getType();
  auto structured = cast<linalg::LinalgOp>(*op);
  for (auto [range, known] :
       llvm::zip(structured.createLoopRanges(b, b.getLoc()),
                 structured.getStaticLoopRanges()))
    loopSizes.push_back(ShapedType::isStatic(known) ? b.getIndexAttr(known)
                                                    : range.size);
}

Layout GemmSelector::getLayout(const Factor &factor, const LoopGroup &rows,
                               const LoopGroup &columns) const {
  bool shared = llvm::none_of(contraction.batch, [&](unsigned loop) {
    return factor.map.isFunctionOfDim(loop);
  });
  return {shared ? LoopGroup() : contraction.batch, rows, columns};
}

OpFoldResult GemmSelector::getSize(const LoopGroup &group) {
  Value size = arith::ConstantIndexOp::create(b, 1);
  for (unsigned loop : group)
    size = b.createOrFold<arith::MulIOp>(
        size, getValueOrCreateConstantIndexOp(b, b.getLoc(), loopSizes[loop]));
  return getAsOpFoldResult(size);
}

Value GemmSelector::computeElement(const Factor &factor, Value element,
                                   Type type) {
  if (element.getType() == type && isOnlyWidened(factor))
    return element;
  IRMapping mapping;
  mapping.map(op.getRegionInputArgs(), op.getInputs());
  mapping.map(factor.element, element);
  for (Operation *step : factor.ops)
    b.clone(*step, mapping);
  return convertScalarToDtype(b, b.getLoc(), mapping.lookup(factor.value), type,
                              /*isUnsignedCast=*/false);
}

Value GemmSelector::buildElementwise(ArrayRef<OpFoldResult> shape, Type type,
                                     ValueRange inputs,
                                     SmallVector<AffineMap> maps,
                                     function_ref<Value(ValueRange)> body) {
  Value empty = tensor::EmptyOp::create(b, shape, type);
  maps.push_back(b.getMultiDimIdentityMap(shape.size()));
  return linalg::GenericOp::create(
             b, empty.getType(), inputs, empty, maps,
             SmallVector(shape.size(), utils::IteratorType::parallel),
             [&](OpBuilder &, Location, ValueRange elements) {
               linalg::YieldOp::create(b, body(elements));
             })
      .getResult(0);
}

/// With a window of 1, a convolution may skip the last rows and columns.
Value GemmSelector::trimToLoops(const Factor &factor) {
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), factor.source);
  bool mayDiffer = false;
  for (auto [expr, size] : llvm::zip(factor.map.getResults(), sizes)) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (!loop)
      continue;
    OpFoldResult wanted = loopSizes[loop.getPosition()];
    bool bothDynamic = isa<Value>(size) && isa<Value>(wanted);
    if (bothDynamic ? cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations()
                    : isEqualConstantIntOrValue(size, wanted))
      continue;
    size = wanted;
    mayDiffer = true;
  }
  if (!mayDiffer)
    return factor.source;
  return tensor::ExtractSliceOp::create(
      b, factor.source,
      SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(sizes.size(), b.getIndexAttr(1)));
}

/// A view of the factor if it is laid out that way already, and else a copy.
/// For a convolution, the copy is the matrix of its windows.
Value GemmSelector::buildMatrix(const Factor &factor, const Layout &layout) {
  SmallVector<AffineExpr> wanted;
  SmallVector<OpFoldResult> shape;
  SmallVector<AffineExpr> renumbered(loopSizes.size(),
                                     b.getAffineConstantExpr(0));
  for (unsigned loop :
       llvm::concat<const unsigned>(layout[0], layout[1], layout[2])) {
    renumbered[loop] = b.getAffineDimExpr(wanted.size());
    wanted.push_back(b.getAffineDimExpr(loop));
    shape.push_back(loopSizes[loop]);
  }
  Value tensor = trimToLoops(factor);
  auto type = cast<RankedTensorType>(tensor.getType());
  AffineMap map = factor.map;
  SmallVector<AffineExpr> stored;
  for (auto [expr, size] : llvm::zip(map.getResults(), type.getShape()))
    if (expr != 0 || size != 1)
      stored.push_back(expr);
  if (stored != wanted || !isOnlyWidened(factor) ||
      type.getElementType() != factorType) {
    tensor = buildElementwise(
        shape, factorType, tensor,
        {map.replaceDimsAndSymbols(renumbered, {}, wanted.size(), 0)},
        [&](ValueRange in) {
          return computeElement(factor, in[0], factorType);
        });
    map = AffineMap::get(loopSizes.size(), 0, wanted, b.getContext());
  }

  Value flat =
      b.createOrFold<tensor::CollapseShapeOp>(tensor, groupDims(map, layout));
  SmallVector<OpFoldResult> sizes = {getSize(layout[0]), getSize(layout[1]),
                                     getSize(layout[2])};
  return b.createOrFold<tensor::ExpandShapeOp>(
      RankedTensorType::get(decomposeMixedValues(sizes).first, factorType),
      flat, groupEmptyDims(layout), sizes);
}

/// Packs a weight in one pass from the layout that it has in its file, so that
/// loading never holds a third copy. The padding repeats the last column.
Value GemmSelector::buildPanels(const Factor &factor, const Layout &layout) {
  int64_t columns = *getConstantIntValue(getSize(layout[2]));
  int64_t width = target->choosePanelWidth(sumType, columns);
  // 16-bit weights stay narrow in memory; the kernel widens them.
  bool narrow = isOnlyWidened(factor);
  Type type = narrow ? factor.element.getType() : sumType;
  // Depth goes in blocks, so that both the reads and the writes are in runs.
  int64_t depth = *getConstantIntValue(getSize(layout[1]));
  bool depthIsContiguous =
      factor.map.getResults().back().isFunctionOfDim(layout[1].back());
  int64_t block =
      std::gcd(depth, depthIsContiguous ? kPackedRunDepth : kPackedBlockDepth);
  Value empty =
      tensor::EmptyOp::create(b,
                              ArrayRef{*getConstantIntValue(getSize(layout[0])),
                                       llvm::divideCeilSigned(columns, width),
                                       depth / block, block, width},
                              type);
  // The loop over each of those dimensions.
  std::array<unsigned, 5> order = {0, 2, 1, 3, 4};
  if (depthIsContiguous)
    order = {0, 1, 2, 4, 3};
  auto pack = [&](OpBuilder &, Location, ValueRange) {
    auto constant = [&](int64_t n) -> Value {
      return arith::ConstantIndexOp::create(b, n);
    };
    SmallVector<Value> counters;
    for (unsigned loop : order)
      counters.push_back(linalg::IndexOp::create(b, loop));
    Value column = arith::AddIOp::create(
        b, arith::MulIOp::create(b, counters[1], constant(width)), counters[4]);
    Value step = arith::AddIOp::create(
        b, arith::MulIOp::create(b, counters[2], constant(block)), counters[3]);
    column = arith::MinUIOp::create(b, column, constant(columns - 1));
    SmallVector<Value> loops(loopSizes.size(), constant(0));
    for (auto [group, position] :
         llvm::zip(layout, std::array{counters[0], step, column})) {
      Value rest = position;
      for (unsigned loop : llvm::reverse(group)) {
        Value size = constant(*getConstantIntValue(loopSizes[loop]));
        loops[loop] = loop == group.front()
                          ? rest
                          : arith::RemUIOp::create(b, rest, size);
        rest = arith::DivUIOp::create(b, rest, size);
      }
    }
    Value element = tensor::ExtractOp::create(
        b, factor.source,
        *affine::expandAffineMap(b, b.getLoc(), factor.map, loops));
    linalg::YieldOp::create(b, computeElement(factor, element, type));
  };
  auto panels = linalg::GenericOp::create(
      b, empty.getType(), ValueRange(), empty,
      AffineMap::getPermutationMap(order, b.getContext()),
      SmallVector(order.size(), utils::IteratorType::parallel), pack);
  return tensor::CollapseShapeOp::create(
      b, panels.getResult(0),
      ArrayRef<ReassociationIndices>{{0}, {1}, {2, 3}, {4}});
}

static bool startsFromZero(Value init) {
  if (auto fill = init.getDefiningOp<linalg::FillOp>())
    init = fill.value();
  return matchPattern(init, m_AnyZeroFloat()) || matchPattern(init, m_Zero()) ||
         init.getDefiningOp<tensor::EmptyOp>();
}

/// Adding the initial value afterwards lets a bias fuse with what follows.
Value GemmSelector::buildResult(Value product) {
  Layout layout = {contraction.batch, contraction.m, contraction.n};
  Value init = op.getOutputs()[0];
  auto type = cast<RankedTensorType>(init.getType());
  SmallVector<OpFoldResult> shape;
  for (AffineExpr loop : op.getIndexingMapsArray().back().getResults())
    shape.push_back(loopSizes[cast<AffineDimExpr>(loop).getPosition()]);
  Value result = b.createOrFold<tensor::ExpandShapeOp>(
      RankedTensorType::get(decomposeMixedValues(shape).first, sumType),
      b.createOrFold<tensor::CollapseShapeOp>(product, groupEmptyDims(layout)),
      groupDims(contraction.outMap, layout), shape);

  SmallVector<Value> terms = {result};
  if (!startsFromZero(init))
    terms.push_back(init);
  if (terms.size() > 1 || sumType != resultType)
    result = buildElementwise(
        shape, resultType, terms,
        SmallVector(terms.size(), b.getMultiDimIdentityMap(shape.size())),
        [&](ValueRange in) {
          auto convert = [&](Value value, Type to) {
            return convertScalarToDtype(b, b.getLoc(), value, to, false);
          };
          Value sum = in[0];
          if (terms.size() > 1)
            sum = ArithBuilder(b, b.getLoc()).add(sum, convert(in[1], sumType));
          return convert(sum, resultType);
        });
  return b.createOrFold<tensor::CastOp>(type, result);
}

Value GemmSelector::build() {
  const auto &[lhs, rhs, outMap, batch, m, n, k] = contraction;
  Layout rhsLayout = getLayout(rhs, k, n);
  bool packOnce = target && dependsOnlyOnWeights(rhs.source) &&
                  llvm::all_of(rhsLayout, [&](const LoopGroup &group) {
                    return isa<Attribute>(getSize(group));
                  });
  Value left = buildMatrix(lhs, getLayout(lhs, m, k));
  Value right =
      packOnce ? buildPanels(rhs, rhsLayout) : buildMatrix(rhs, rhsLayout);
  Value out = tensor::EmptyOp::create(
      b, ArrayRef{getSize(batch), getSize(m), getSize(n)}, sumType);
  return buildResult(
      GemmOp::create(b, out.getType(), left, right, out).getResult());
}

namespace {
struct SelectGemmsPass : baton::impl::SelectGemmsPassBase<SelectGemmsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<HostTarget> target = HostTarget::get(targetCpu, module.getLoc());
    if (failed(target))
      return signalPassFailure();
    IRRewriter rewriter(&getContext());
    generalizeNamedOps(module);
    module.walk([&](linalg::GenericOp op) {
      bool onHost = device == Device::Host;
      if (!op.hasPureTensorSemantics() || op.getNumResults() != 1 ||
          !(onHost || getElementTypeOrSelf(op.getResult(0)).isFloat()))
        return;
      if (std::optional<Contraction> contraction = Contraction::match(op))
        rewriter.replaceOp(
            op, GemmSelector(op, *contraction, onHost ? &*target : nullptr)
                    .build());
    });
  }
};
} // namespace
