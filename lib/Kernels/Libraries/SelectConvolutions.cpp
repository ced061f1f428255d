// Finds the convolutions that a GPU's library may take.

#include "LoopSpace.h"
#include "Matrices.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/AffineExprVisitor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SELECTCONVOLUTIONSPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

using Factor = Contraction::Factor;
/// The dimensions of an image. A filter has out's channels for a batch.
enum Role : int64_t { Unit = -1, Batch, Channels, Height, Width };

namespace {
/// An index of the image, `position * stride + tap * dilation`.
struct Window {
  unsigned position = 0, tap = 0;
  int64_t stride = 1, dilation = 1, padding = 0;
  /// In the image.
  size_t dim = 0;
};

class ConvolutionSelector {
public:
  ConvolutionSelector(linalg::GenericOp op, Factor image, Factor filter)
      : op(op), image(std::move(image)), filter(std::move(filter)),
        outMap(op.getIndexingMapsArray().back()),
        sizes(op.getStaticLoopRanges()),
        type(getElementTypeOrSelf(this->image.source)) {}

  bool match();
  Value build();

private:
  bool matchWindows();
  bool addRoles(AffineMap map, Value tensor, bool isFilter);
  void takePadding();
  void orderFilter(TensorBuilder &b);
  void checkSizes(TensorBuilder &b, ArrayRef<Range> ranges);

  linalg::GenericOp op;
  Factor image, filter;
  AffineMap outMap;
  SmallVector<int64_t> sizes;
  Type type;
  SmallVector<Window> windows;
  SmallVector<int64_t> roles;
};
} // namespace

bool ConvolutionSelector::matchWindows() {
  DenseSet<unsigned> seen;
  for (auto [dim, index] : llvm::enumerate(image.map.getResults())) {
    SimpleAffineExprFlattener flattener(sizes.size(), 0);
    if (failed(flattener.walkPostOrder(index)) || flattener.numLocals > 0 ||
        flattener.operandExprStack.back().back() != 0)
      return false;
    ArrayRef<int64_t> factors = flattener.operandExprStack.back();
    auto loops = llvm::filter_to_vector(
        llvm::seq<unsigned>(sizes.size()),
        [&](unsigned loop) { return factors[loop] != 0; });
    if (!llvm::all_of(loops, [&](unsigned loop) {
          return factors[loop] > 0 && seen.insert(loop).second;
        }))
      return false;
    if (isa<AffineDimExpr, AffineConstantExpr>(index))
      continue;
    if (loops.size() != 2)
      return false;
    if (!outMap.isFunctionOfDim(loops[0]))
      std::swap(loops[0], loops[1]);
    if (!outMap.isFunctionOfDim(loops[0]) || outMap.isFunctionOfDim(loops[1]) ||
        filter.map.isFunctionOfDim(loops[0]) ||
        !filter.map.isFunctionOfDim(loops[1]) || sizes[loops[1]] <= 0)
      return false;
    windows.push_back(
        {loops[0], loops[1], factors[loops[0]], factors[loops[1]], 0, dim});
  }
  // A window of one element makes a plain product.
  return windows.size() <= 2 && llvm::any_of(windows, [&](Window window) {
           return sizes[window.tap] > 1;
         });
}

/// A loop that all three operands have goes over the groups. It has to come
/// just before the other loop over channels.
bool ConvolutionSelector::addRoles(AffineMap map, Value tensor, bool isFilter) {
  std::array<int, 4> counts{};
  int64_t previous = Unit;
  for (auto [index, size] : llvm::zip(map.getResults(), getShape(tensor))) {
    auto *window = llvm::find_if(windows, [&](const Window &own) {
      return index.isFunctionOfDim(own.position) ||
             index.isFunctionOfDim(own.tap);
    });
    int64_t &role = roles.emplace_back(Unit);
    if (window != windows.end()) {
      previous = role = Width - (windows.end() - 1 - window);
      continue;
    }
    if (size == 1)
      continue;
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (!loop)
      return false;
    bool inImage = image.map.isFunctionOfDim(loop.getPosition());
    bool inFilter = filter.map.isFunctionOfDim(loop.getPosition());
    bool inOut = outMap.isFunctionOfDim(loop.getPosition());
    role = (isFilter ? inOut : !inFilter) ? Batch : Channels;
    bool isGroup = inImage && inFilter && inOut;
    if (inImage + inFilter + inOut < 2 || (inFilter && size <= 0) ||
        (counts[role] > 0 && (previous != role || isGroup)))
      return false;
    // The groups leave room for one more loop.
    counts[role] += isGroup ? 1 : 2;
    if (counts[role] > 3)
      return false;
    previous = role;
  }
  return true;
}

/// Whether all that happens to the sums is that a bias is added, and that they
/// are rounded to `type`.
static bool isOnlyRounded(Value sums, Type type) {
  Operation *reader = getOnlyReader(sums);
  while (isReshape(reader))
    reader = getOnlyReader(reader->getResult(0));
  auto op = dyn_cast_if_present<linalg::GenericOp>(reader);
  return op && op.getNumResults() == 1 && op.getNumReductionLoops() == 0 &&
         getElementTypeOrSelf(op.getResult(0)) == type &&
         llvm::all_of(*op.getBody(),
                      llvm::IsaPred<arith::ExtFOp, arith::AddFOp,
                                    arith::TruncFOp, linalg::YieldOp>);
}

bool ConvolutionSelector::match() {
  Type result = getElementTypeOrSelf(op.getResult(0));
  return (type.isF32() || type.isFloat(16)) && image.isOnlyWidened() &&
         filter.isOnlyWidened() && filter.element.getType() == type &&
         (result == type ||
          (result.isF32() && isOnlyRounded(op.getResult(0), type))) &&
         !llvm::is_contained(sizes, 0) && outMap.isProjectedPermutation() &&
         filter.map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
         matchWindows() && addRoles(image.map, image.source, false) &&
         addRoles(filter.map, filter.source, true) &&
         addRoles(outMap, op.getResult(0), false);
}

void ConvolutionSelector::takePadding() {
  // The channels may have been split into groups since.
  auto expand = image.source.getDefiningOp<tensor::ExpandShapeOp>();
  auto pad =
      (expand ? expand.getSrc() : image.source).getDefiningOp<tensor::PadOp>();
  if (!pad || !pad.getLow().empty() || !pad.getHigh().empty() ||
      pad.getStaticLow() != pad.getStaticHigh() ||
      !pad.getConstantPaddingValue() ||
      !matchPattern(pad.getConstantPaddingValue(), m_AnyZeroFloat()))
    return;
  SmallVector<int64_t> amounts, sourceRoles;
  for (auto [dim, amount] : llvm::enumerate(pad.getStaticLow())) {
    size_t parts = expand ? expand.getReassociationIndices()[dim].size() : 1;
    int64_t role = Unit;
    for (int64_t own : ArrayRef(roles).slice(amounts.size(), parts)) {
      if (own != Unit && role != Unit && own != role)
        return;
      role = std::max(role, own);
    }
    if (amount < 0 || (role < Height ? amount > 0 : parts > 1))
      return;
    amounts.append(parts, amount);
    sourceRoles.push_back(role);
  }
  for (auto [number, window] : llvm::enumerate(windows)) {
    window.padding = amounts[window.dim];
    window.dim =
        llvm::find(sourceRoles, roles[window.dim]) - sourceRoles.begin();
  }
  roles.erase(roles.begin(), roles.begin() + std::ssize(amounts));
  roles.insert(roles.begin(), sourceRoles.begin(), sourceRoles.end());
  image.source = pad.getSource();
}

/// cuDNN takes a filter with out's channels first, and the others next or last.
void ConvolutionSelector::orderFilter(TensorBuilder &b) {
  auto own = MutableArrayRef(roles).slice(image.map.getNumResults(),
                                          filter.map.getNumResults());
  auto present =
      llvm::filter_to_vector(own, [](int64_t role) { return role != Unit; });
  auto channelsLast = [](int64_t x, int64_t y) {
    return std::pair(x == Channels, x) < std::pair(y == Channels, y);
  };
  if (llvm::is_sorted(present) || llvm::is_sorted(present, channelsLast))
    return;
  auto order = llvm::to_vector(llvm::seq(std::ssize(own)));
  llvm::stable_sort(order, [&](int64_t x, int64_t y) {
    return channelsLast(own[x], own[y]);
  });
  SmallVector<OpFoldResult> shape = b.getSizes(filter.source);
  applyPermutationToVector(shape, order);
  filter.source =
      linalg::TransposeOp::create(b, filter.source, b.empty(shape, type), order)
          ->getResult(0);
  llvm::stable_sort(own, channelsLast);
}

void ConvolutionSelector::checkSizes(TensorBuilder &b, ArrayRef<Range> ranges) {
  for (const Window &window : windows) {
    Value count = b.toValue(ranges[window.position].size);
    Value last = b.add(b.mul(b.sub(count, b.index(1)), b.index(window.stride)),
                       b.index((sizes[window.tap] - 1) * window.dilation));
    Value room = b.add(b.toValue(b.getSizes(image.source)[window.dim]),
                       b.index(2 * window.padding));
    cf::AssertOp::create(b,
                         arith::OrIOp::create(b, b.isBelow(count, b.index(1)),
                                              b.isBelow(last, room)),
                         "this op reaches outside one of its operands");
  }
}

Value ConvolutionSelector::build() {
  TensorBuilder b(op);
  orderFilter(b);
  takePadding();
  checkSizes(b, cast<linalg::LinalgOp>(*op).createLoopRanges(b, b.getLoc()));
  std::array<int64_t, 2> padding = {0, 0}, strides = {1, 1}, dilations = {1, 1};
  for (auto [number, window] : llvm::enumerate(windows)) {
    size_t side = number + 2 - windows.size();
    padding[side] = window.padding;
    strides[side] = window.stride;
    dilations[side] = window.dilation;
  }
  Value init = op.getOutputs()[0];
  SmallVector<OpFoldResult> shape = b.getSizes(init);
  Value out = b.empty(shape, type);
  Value sums =
      ConvolutionOp::create(b, out.getType(), image.source, filter.source, out,
                            roles, padding, strides, dilations)
          .getResult();
  return addInitialValue(b, sums, init, shape);
}

namespace {
struct SelectConvolutionsPass
    : baton::impl::SelectConvolutionsPassBase<SelectConvolutionsPass> {
  void runOnOperation() override {
    generalizeNamedOps(getOperation());
    getOperation().walk([](linalg::GenericOp op) {
      std::optional<Contraction> found = Contraction::matchBody(op);
      if (!found)
        return;
      if (found->lhs.map.isProjectedPermutation(/*allowZeroInResults=*/true))
        std::swap(found->lhs, found->rhs);
      if (ConvolutionSelector selector(op, found->lhs, found->rhs);
          selector.match())
        IRRewriter(op).replaceOp(op, selector.build());
    });
  }
};
} // namespace
