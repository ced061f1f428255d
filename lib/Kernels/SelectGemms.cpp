// Rewrites contractions, convolutions and routed products as GEMMs.

#include "Matrices.h"
#include "Weights/IntegerRange.h"
#include "Weights/PackedProduct.h"
#include "Weights/Tables.h"
#include "Windows.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SELECTGEMMSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

using Factor = Contraction::Factor;
/// The loops that make up each dimension of a matrix.
using Layout = std::array<LoopGroup, 3>;
using Values = SmallVector<Value>;

/// A shorter one does not make up for the copy.
constexpr int64_t kLeastPaddedDepth = 256;

static Labels getLabels(ArrayRef<AffineExpr> indices, const Layout &layout) {
  Labels labels(indices.size(), kUnitLabel);
  for (auto [label, index] : llvm::zip(labels, indices))
    for (int group = 0; group < 3; ++group)
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && llvm::is_contained(layout[group], loop.getPosition()))
        label = group;
  return labels;
}

static Layout transpose(const Layout &layout) {
  return {layout[0], layout[2], layout[1]};
}

namespace {
class GemmSelector {
public:
  /// `target` is null for a GPU.
  GemmSelector(linalg::GenericOp op, Contraction contraction,
               const HostTarget *target, Tables &tables);
  Value build();

private:
  Layout getLayout(const Factor &factor, const LoopGroup &rows,
                   const LoopGroup &columns) const;
  OpFoldResult getSize(const LoopGroup &group);
  Value computeElement(TensorBuilder &builder, const Factor &factor,
                       Value element, Type type);
  Type getNarrowestType(const Factor &factor) const;
  std::unique_ptr<WeightMatrix> findWeights(const Factor &factor,
                                            const Layout &layout);
  Panels packNearSource(const Factor &factor, const Layout &layout,
                        function_ref<Panels(TensorBuilder &)> pack);
  Value trimToLoops(const Factor &factor);
  bool isStoredAs(const Factor &factor, const Layout &layout) const;
  std::optional<Panels> packScaled(const Factor &factor, const Layout &layout);
  Value buildLeft(Type type);
  Value buildMatrix(const Factor &factor, const Layout &layout, Type type);
  Value buildPacked(WeightMatrix &weights, Value out);
  Value buildPlain(Value out);
  Value buildForLibrary(Value out);
  Value buildResult(Value product);

  TensorBuilder b;
  linalg::GenericOp op;
  Contraction contraction;
  const HostTarget *target;
  Tables &tables;
  LoopSpace space;
  Layout lhsLayout;
  Layout rhsLayout;
  SmallVector<OpFoldResult> loopSizes;
  Type sumType;
};
} // namespace

GemmSelector::GemmSelector(linalg::GenericOp op, Contraction found,
                           const HostTarget *target, Tables &tables)
    : b(op), op(op), contraction(std::move(found)), target(target),
      tables(tables), space(op.getContext(), op.getStaticLoopRanges()),
      lhsLayout(getLayout(contraction.lhs, contraction.m, contraction.k)),
      rhsLayout(getLayout(contraction.rhs, contraction.k, contraction.n)),
      sumType(getSumType(getElementTypeOrSelf(op.getResult(0)))) {
  for (auto [range, known] :
       llvm::zip(cast<linalg::LinalgOp>(*op).createLoopRanges(b, b.getLoc()),
                 space.getSizes()))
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
  Value size = b.index(1);
  for (unsigned loop : group)
    size = b.createOrFold<arith::MulIOp>(size, b.toValue(loopSizes[loop]));
  return getAsOpFoldResult(size);
}

Value GemmSelector::computeElement(TensorBuilder &builder, const Factor &factor,
                                   Value element, Type type) {
  if (element.getType() == type && factor.isOnlyWidened())
    return element;
  IRMapping mapping;
  mapping.map(op.getRegionInputArgs(), op.getInputs());
  mapping.map(factor.element, element);
  for (Operation *step : factor.ops)
    builder.clone(*step, mapping);
  return builder.convert(mapping.lookup(factor.value), type);
}

Type GemmSelector::getNarrowestType(const Factor &factor) const {
  if (sumType.isFloat())
    return factor.isOnlyWidened() ? factor.element.getType() : sumType;
  return fitsInBits(factor.value, 16) ? IntegerType::get(b.getContext(), 16)
                                      : sumType;
}

/// Null unless the factor has a static shape and is the same in every run. The
/// layout is the batch, the depth and the columns.
std::unique_ptr<WeightMatrix> GemmSelector::findWeights(const Factor &factor,
                                                        const Layout &layout) {
  std::array<SmallVector<int64_t>, 3> shapes;
  MatrixSizes sizes{};
  for (auto [group, shape, size] : llvm::zip(layout, shapes, sizes)) {
    for (unsigned loop : group)
      shape.push_back(space.getSizes()[loop]);
    if (ShapedType::isDynamicShape(shape))
      return nullptr;
    size = llvm::product_of(shape);
  }
  if (!dependsOnlyOnWeights(factor.source))
    return nullptr;
  return std::make_unique<WeightMatrix>(
      b.getLoc(), sizes, [&](Element &element) {
        const LoopSpace &own = element.getSpace();
        Indices counters(loopSizes.size(), b.getAffineConstantExpr(0));
        for (auto [dim, group, shape] : llvm::enumerate(layout, shapes))
          for (Indices parts = *own.split(own.getCounter(dim), shape);
               auto [loop, part] : llvm::zip(group, parts))
            counters[loop] = part;
        return computeElement(
            element.getBuilder(), factor,
            element.trace({factor.source,
                           own.compose(factor.map.getResults(), counters)}),
            sumType);
      });
}

/// There, the panels can also serve the lookups in the factor's tensor.
Panels
GemmSelector::packNearSource(const Factor &factor, const Layout &layout,
                             function_ref<Panels(TensorBuilder &)> pack) {
  if (!factor.isOnlyWidened())
    return pack(b);
  TensorBuilder near = buildAfter(factor.source);
  near.setLoc(b.getLoc());
  Panels panels = pack(near);
  Labels labels = getLabels(factor.map.getResults(), layout);
  SmallVector<unsigned> dims;
  for (auto [label, size] :
       llvm::zip(labels, cast<ShapedType>(factor.source.getType()).getShape()))
    if (label != kUnitLabel && layout[label].size() == 1 &&
        panels.sizes[label] == size && !llvm::is_contained(dims, label))
      dims.push_back(label);
  if (dims.size() == labels.size())
    tables.add(factor.source, panels, dims);
  return panels;
}

/// With a window of 1, a convolution may skip the last rows and columns.
Value GemmSelector::trimToLoops(const Factor &factor) {
  SmallVector<OpFoldResult> sizes = b.getSizes(factor.source);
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

static Indices listLoops(const Layout &layout, MLIRContext *context) {
  Indices loops;
  for (unsigned loop :
       llvm::concat<const unsigned>(layout[0], layout[1], layout[2]))
    loops.push_back(getAffineDimExpr(loop, context));
  return loops;
}

bool GemmSelector::isStoredAs(const Factor &factor,
                              const Layout &layout) const {
  Indices stored;
  for (auto [index, size] :
       llvm::zip(factor.map.getResults(),
                 cast<ShapedType>(factor.source.getType()).getShape()))
    if (index != 0 || size != 1)
      stored.push_back(index);
  return stored == listLoops(layout, b.getContext());
}

/// Nothing unless the factor is a weight with scales.
std::optional<Panels> GemmSelector::packScaled(const Factor &factor,
                                               const Layout &layout) {
  std::unique_ptr<WeightMatrix> weights = findWeights(factor, layout);
  if (!weights || !weights->hasScales())
    return std::nullopt;
  return packNearSource(factor, layout, [&](TensorBuilder &near) {
    return weights->pack(near,
                         chooseWidth(target, sumType, weights->getSizes()[2]),
                         /*inPairs=*/false);
  });
}

/// No kernel decodes a weight with scales on the left. It is still kept narrow,
/// and is decoded just before each use.
Value GemmSelector::buildLeft(Type type) {
  std::optional<Panels> panels =
      packScaled(contraction.lhs, transpose(lhsLayout));
  if (!panels)
    return buildMatrix(contraction.lhs, lhsLayout, type);
  Value decoded = b.generate(
      {getSize(lhsLayout[0]), getSize(lhsLayout[1]), getSize(lhsLayout[2])},
      type, [&](ValueRange at) {
        return b.convert(panels->read(b, at[0], at[2], at[1]), type);
      });
  decoded.getDefiningOp()->setAttr(attr::kTransient, b.getUnitAttr());
  return decoded;
}

/// A view of the factor if it is laid out that way already, and else a copy.
/// For a convolution, the copy is the matrix of its windows.
Value GemmSelector::buildMatrix(const Factor &factor, const Layout &layout,
                                Type type) {
  Value tensor = trimToLoops(factor);
  if (isStoredAs(factor, layout) && factor.isOnlyWidened() &&
      factor.element.getType() == type)
    return toMatrices(b, tensor, getLabels(factor.map.getResults(), layout));
  Indices wanted = listLoops(layout, b.getContext());
  Indices renumbered(loopSizes.size(), b.getAffineConstantExpr(0));
  SmallVector<OpFoldResult> shape;
  for (AffineExpr counter : wanted) {
    unsigned loop = cast<AffineDimExpr>(counter).getPosition();
    renumbered[loop] = b.getAffineDimExpr(shape.size());
    shape.push_back(loopSizes[loop]);
  }
  AffineMap read =
      factor.map.replaceDimsAndSymbols(renumbered, {}, shape.size(), 0);
  Value copy = b.loop({{tensor, Indices(read.getResults())}},
                      {{b.empty(shape, type), b.getLoops(shape.size())}},
                      [&](ValueRange in) {
                        return Values{computeElement(b, factor, in[0], type)};
                      })[0];
  return toMatrices(b, copy, getLabels(wanted, layout));
}

Value GemmSelector::buildPacked(WeightMatrix &weights, Value out) {
  const Factor &lhs = contraction.lhs;
  PackedProduct product(*target, weights, sumType, getNarrowestType(lhs));
  Value left;
  WindowsAttr windows;
  if (!isStoredAs(lhs, lhsLayout) && lhs.isOnlyWidened()) {
    left = trimToLoops(lhs);
    LoopGroup rows = contraction.batch;
    rows.append(contraction.m);
    windows = findWindows(space, {left, Indices(lhs.map.getResults())}, rows,
                          contraction.k);
  }
  if (windows && product.admitsRuns(windows.getRun())) {
    left = b.createOrFold<tensor::CollapseShapeOp>(
        convertElements(b, left, product.getLhsType()),
        ArrayRef{
            llvm::to_vector<2>(llvm::seq<int64_t>(lhs.map.getNumResults()))});
  } else {
    windows = {};
    left = buildMatrix(lhs, lhsLayout, product.getLhsType());
  }
  Panels panels =
      packNearSource(contraction.rhs, rhsLayout, [&](TensorBuilder &near) {
        return product.pack(near, windows ? windows.getRun() : 0);
      });
  return multiplyByPanels(b, left, panels, out, windows).getResult();
}

Value GemmSelector::buildPlain(Value out) {
  Value left = buildLeft(sumType);
  // A CPU copies rhs into panels in any case.
  bool isTransposed = isStoredAs(contraction.rhs, transpose(rhsLayout));
  Value right =
      buildMatrix(contraction.rhs,
                  isTransposed ? transpose(rhsLayout) : rhsLayout, sumType);
  auto gemm = GemmOp::create(b, out.getType(), left, right, out);
  gemm.setTransposed(isTransposed);
  return gemm.getResult();
}

static GemmOp giveToLibrary(GemmOp gemm, bool isLhsTransposed = false) {
  gemm.setLibraryAttr(LibraryProductAttr::get(
      gemm.getContext(), isLhsTransposed, false, false, false, false));
  return gemm;
}

Value GemmSelector::buildForLibrary(Value out) {
  const auto &[lhs, rhs] = std::tie(contraction.lhs, contraction.rhs);
  // Tensor cores widen 16-bit factors themselves.
  Type narrow = getNarrowestType(lhs);
  Type type =
      sumType.isF32() && narrow.isFloat(16) && narrow == getNarrowestType(rhs)
          ? narrow
          : sumType;
  if (std::optional<Panels> panels = packScaled(rhs, rhsLayout))
    return giveToLibrary(multiplyByPanels(b, buildLeft(type), *panels, out))
        .getResult();

  bool isWeight = dependsOnlyOnWeights(rhs.source);
  auto isAligned = [&](const LoopGroup &group) {
    return getConstantIntValue(getSize(group)).value_or(0) % kAlignedRow == 0;
  };
  bool isLhsTransposed = isStoredAs(lhs, transpose(lhsLayout)) &&
                         !isStoredAs(lhs, lhsLayout) &&
                         !dependsOnlyOnWeights(lhs.source);
  bool isRhsTransposed = isStoredAs(rhs, transpose(rhsLayout)) ||
                         (isWeight && !isAligned(contraction.n));
  Value left = isLhsTransposed ? buildMatrix(lhs, transpose(lhsLayout), type)
                               : buildLeft(type);
  Value right = buildMatrix(
      rhs, isRhsTransposed ? transpose(rhsLayout) : rhsLayout, type);
  if (isWeight && type.isFloat(16) && !isLhsTransposed &&
      getShape(left)[2] >= kLeastPaddedDepth &&
      getShape(right)[isRhsTransposed ? 2 : 1] == getShape(left)[2]) {
    left = padToMultiple(b, left, 2, kAlignedRow);
    right = padToMultiple(b, right, isRhsTransposed ? 2 : 1, kAlignedRow);
  }
  auto gemm = GemmOp::create(b, out.getType(), left, right, out);
  gemm.setTransposed(isRhsTransposed);
  return giveToLibrary(gemm, isLhsTransposed).getResult();
}

Value GemmSelector::buildResult(Value product) {
  SmallVector<OpFoldResult> shape;
  for (AffineExpr loop : op.getIndexingMapsArray().back().getResults())
    shape.push_back(loopSizes[cast<AffineDimExpr>(loop).getPosition()]);
  Value result =
      fromMatrices(b, product,
                   getLabels(contraction.outMap.getResults(),
                             {contraction.batch, contraction.m, contraction.n}),
                   shape);
  return addInitialValue(b, result, op.getOutputs()[0], shape);
}

Value GemmSelector::build() {
  Value out = b.empty({getSize(contraction.batch), getSize(contraction.m),
                       getSize(contraction.n)},
                      sumType);
  if (!target)
    return buildResult(buildForLibrary(out));
  std::unique_ptr<WeightMatrix> weights =
      findWeights(contraction.rhs, rhsLayout);
  return buildResult(weights ? buildPacked(*weights, out) : buildPlain(out));
}

static Value buildRouted(ext::RoutedMatmulOp op, const HostTarget *target) {
  TensorBuilder b(op);
  auto matrices = op.getWeights();
  Type element = matrices.getType().getElementType();
  Type sumType = getSumType(element);
  SmallVector<OpFoldResult> sizes = b.getSizes(op.getOutput());
  Value out = b.empty({b.getIndexAttr(1), sizes[0], sizes[1]}, sumType);
  auto buildLeft = [&](Type type) {
    Value rows = op.getRows();
    if (int64_t depth = matrices.getType().getDimSize(2);
        ShapedType::isStatic(depth))
      rows = b.createOrFold<tensor::CastOp>(
          op.getRows().getType().clone(
              {op.getRows().getType().getDimSize(0), depth}),
          rows);
    return toMatrices(b, convertElements(b, rows, type), {1, 2});
  };
  // A GPU's kernel widens the rows as it reads them.
  Type rowType = !target && element.isFloat(16) ? element : sumType;
  GemmOp gemm;
  if (!matrices.getType().hasStaticShape() ||
      matrices.getType().getNumElements() == 0 ||
      !dependsOnlyOnWeights(matrices)) {
    gemm = GemmOp::create(b, out.getType(), buildLeft(rowType), matrices, out,
                          op.getRoutes());
    gemm.setTransposed(true);
    gemm.setRouted(true);
  } else if (WeightMatrix weights(matrices); target) {
    PackedProduct product(*target, weights, sumType, element);
    Value left = buildLeft(product.getLhsType());
    gemm = multiplyByPanels(b, left, product.pack(b), out, {}, op.getRoutes());
  } else {
    Value left = buildLeft(rowType);
    Panels panels =
        weights.pack(b, chooseWidth(target, sumType, weights.getSizes()[2]),
                     /*inPairs=*/weights.getLevelType().isBF16());
    gemm = multiplyByPanels(b, left, panels, out, {}, op.getRoutes());
  }
  Value sums = (target ? gemm : giveToLibrary(gemm)).getResult();
  return b.createOrFold<tensor::CastOp>(
      op.getType(),
      convertElements(b, fromMatrices(b, sums, {1, 2}, sizes), element));
}

namespace {
struct SelectGemmsPass : baton::impl::SelectGemmsPassBase<SelectGemmsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<HostTarget> host = HostTarget::get(targetCpu, module.getLoc());
    if (failed(host))
      return signalPassFailure();
    const HostTarget *target = device == Device::Host ? &*host : nullptr;
    generalizeNamedOps(module);
    SmallVector<Operation *> ops;
    module.walk([&](Operation *op) {
      if (isa<linalg::GenericOp, ext::RoutedMatmulOp>(op))
        ops.push_back(op);
    });
    Tables tables;
    IRRewriter rewriter(&getContext());
    for (Operation *op : ops) {
      auto loops = dyn_cast<linalg::GenericOp>(op);
      if (!loops)
        rewriter.replaceOp(op,
                           buildRouted(cast<ext::RoutedMatmulOp>(op), target));
      std::optional<Contraction> found =
          loops ? Contraction::match(loops) : std::nullopt;
      if (!found ||
          !(target || getElementTypeOrSelf(op->getResult(0)).isFloat()))
        continue;
      Value product = GemmSelector(loops, *found, target, tables).build();
      rewriter.replaceOp(op, product);
    }
    tables.redirectLookups(module, target);
  }
};
} // namespace
