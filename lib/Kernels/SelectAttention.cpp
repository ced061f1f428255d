// Rewrites attention, as one op or as plain linalg, to run in tiles.

#include "Softmax.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <cmath>

namespace mlir::baton {
#define GEN_PASS_DEF_SELECTATTENTIONPASS
#include "baton/Kernels/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// The kernel's vectors run along the queries, and a few have no large square.
constexpr int64_t kLeastQueries = 8;
/// A tile of each input is on the kernel's stack.
constexpr int64_t kMostFeatures = 1024;

/// Whether `op` only permutes its input, and perhaps rounds it from f32.
static bool isCopy(Operation *op) {
  auto loops = dyn_cast<linalg::GenericOp>(op);
  if (!loops || loops.getNumDpsInputs() != 1 || loops.getNumResults() != 1 ||
      !llvm::all_of(loops.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isPermutation(); }))
    return false;
  Value element = loops.getBody()->getTerminator()->getOperand(0);
  if (auto rounding = element.getDefiningOp<arith::TruncFOp>();
      rounding && rounding.getIn().getType().isF32())
    element = rounding.getIn();
  return element == loops.getBody()->getArgument(0) &&
         isMemoryEffectFree(loops);
}

/// The last of the copies that `result` goes through on its own.
static Value findLastCopy(Value result) {
  Value last = result;
  while (Operation *user = getOnlyReader(result)) {
    if (!isInOneStep(result.getDefiningOp(), user) ||
        !(isCopy(user) ||
          isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(user)) ||
        user->getOperand(0) != result)
      break;
    result = user->getResult(0);
    last = isCopy(user) ? result : last;
  }
  return last;
}

/// A lookup in the kernel's inner loop would be slower than a mask in memory.
static bool isCheapToTrace(Operation *op) {
  return !containsAny(op, llvm::IsaPred<tensor::ExtractOp, tensor::ConcatOp>);
}

namespace {
/// Has the loops of a TiledAttentionOp that gives `output`.
class AttentionSelector {
public:
  AttentionSelector(Value output, int64_t keys)
      : output(output), keyLoop(cast<ShapedType>(output.getType()).getRank()),
        element(output.getLoc(), makeSpace(keys), isCheapToTrace, keyLoop),
        space(element.getSpace()) {}

  bool match(ext::AttentionOp op);
  /// `weights` and `values` are the factors of `op`.
  bool match(linalg::GenericOp op, const Contraction::Factor &weights,
             const Contraction::Factor &values);
  Value build(function_ref<OpFoldResult(TensorBuilder &)> countKeys);

private:
  LoopSpace makeSpace(int64_t keys) const;
  std::optional<Indices> findIndices(Value result) const;
  Access findSource(Access access) const;
  Value traceMask(ext::AttentionOp op, Indices at, Value scaled);
  bool matchProduct(Value read);
  bool fitsKernel();
  bool isOnlyTraced(Operation *op, Operation *last);
  void checkSlices(TensorBuilder &b);

  Value output;
  unsigned keyLoop;
  Element element;
  const LoopSpace &space;
  Access query, key, value;
  Value product, score;
  int64_t depth = 0;
  unsigned queryLoop = 0, featureLoop = 0;
  bool zeroIfBlind = false;
};
} // namespace

LoopSpace AttentionSelector::makeSpace(int64_t keys) const {
  SmallVector<int64_t> sizes(cast<ShapedType>(output.getType()).getShape());
  sizes.append({keys, ShapedType::kDynamic});
  return {output.getContext(), sizes};
}

/// Where in `result` the element of the output comes from.
std::optional<Indices> AttentionSelector::findIndices(Value result) const {
  Access access{output, space.getCounters(keyLoop)};
  while (access.tensor != result) {
    if (space.skipReshape(access))
      continue;
    std::optional<Indices> counters =
        space.findCounters(cast<OpResult>(access.tensor), access.indices);
    if (!counters)
      return std::nullopt;
    auto copy = access.tensor.getDefiningOp<linalg::GenericOp>();
    access = {
        copy.getInputs()[0],
        space.compose(copy.getIndexingMapsArray()[0].getResults(), *counters)};
  }
  return access.indices;
}

/// Goes back through transposes and repeats, and the reshapes between them.
Access AttentionSelector::findSource(Access access) const {
  Access best = access;
  while (true) {
    if (space.skipReshape(access))
      continue;
    if (!space.skipRearrangement(access))
      return best;
    best = access;
  }
}

Value AttentionSelector::traceMask(ext::AttentionOp op, Indices at,
                                   Value scaled) {
  TensorBuilder &b = element.getBuilder();
  Value hidden = b.real(b.getF32Type(), -INFINITY);
  if (auto mask = op.getMask()) {
    at.back() = space.getCounter(keyLoop);
    for (auto [index, size] : llvm::zip(at, mask.getType().getShape()))
      index = size == 1 ? b.getAffineConstantExpr(0) : index;
    Value given = element.trace({mask, at});
    scaled = given.getType().isFloat()
                 ? b.add(scaled, b.convert(given, b.getF32Type()))
                 : b.select(given, scaled, hidden);
  }
  if (!op.getCausal())
    return scaled;
  // Narrow counters fill a vector as the scores do.
  auto narrow = [&](unsigned loop) -> Value {
    return arith::IndexCastOp::create(b, b.getI32Type(),
                                      element.getCounter(loop));
  };
  Value position = narrow(queryLoop);
  return b.select(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, position,
                                        narrow(keyLoop)),
                  hidden, scaled);
}

bool AttentionSelector::match(ext::AttentionOp op) {
  std::optional<Indices> at = findIndices(op.getResult());
  if (!at || !isa<AffineDimExpr>(at->end()[-2]))
    return false;
  ArrayRef<int64_t> queries = op.getQuery().getType().getShape();
  depth = queries.back();
  Indices shared(ArrayRef(*at).drop_back(2));
  if (size_t heads = shared.size() - 1; !shared.empty())
    if (int64_t own = op.getKey().getType().getDimSize(heads);
        own > 0 && queries[heads] > own)
      shared[heads] =
          space.simplify(shared[heads].floorDiv(queries[heads] / own));
  query = {op.getQuery(), *at};
  query.indices.back() = space.getCounter(keyLoop + 1);
  shared.append({space.getCounter(keyLoop), query.indices.back()});
  key = {op.getKey(), shared};
  shared.back() = at->back();
  value = {op.getValue(), shared};
  queryLoop = cast<AffineDimExpr>(at->end()[-2]).getPosition();
  auto features = dyn_cast<AffineDimExpr>(at->back());
  if (!features)
    return false;
  featureLoop = features.getPosition();
  zeroIfBlind = true;

  TensorBuilder &b = element.getBuilder();
  product = element.addRead({}, b.getF32Type());
  double scale = op.getScaleAttr() ? op.getScaleAttr().getValueAsDouble()
                                   : 1 / std::sqrt(static_cast<double>(depth));
  score = traceMask(op, *at, b.mul(product, b.real(b.getF32Type(), scale)));
  return fitsKernel() && llvm::none_of(element.findSlice(score), isTotal);
}

bool AttentionSelector::fitsKernel() {
  int64_t queries = space.getSizes()[queryLoop];
  int64_t features = space.getSizes()[featureLoop];
  return (ShapedType::isDynamic(queries) || queries >= kLeastQueries) &&
         depth > 0 && depth <= kMostFeatures && features > 0 &&
         features <= kMostFeatures &&
         llvm::none_of(std::array{query, key, value}, [](const Access &input) {
           return getElementTypeOrSelf(input.tensor).isF64();
         });
}

/// The counters at which a contraction sums over `counter` alone, and its size.
static std::optional<int64_t> sumOver(linalg::GenericOp op, Indices &counters,
                                      AffineExpr counter) {
  if (llvm::count(counters, AffineExpr()) != 1 ||
      !startsFromZero(op.getOutputs()[0]))
    return std::nullopt;
  AffineExpr *loop = llvm::find(counters, AffineExpr());
  *loop = counter;
  return op.getStaticLoopRanges()[loop - counters.begin()];
}

bool AttentionSelector::matchProduct(Value read) {
  const Access &access = *element.getRead(read);
  auto op = access.tensor.getDefiningOp<linalg::GenericOp>();
  std::optional<Contraction> found = op && read.getType().isFloat()
                                         ? Contraction::matchBody(op)
                                         : std::nullopt;
  if (!found || !found->lhs.isOnlyWidened() || !found->rhs.isOnlyWidened() ||
      read.getType().isF64())
    return false;
  std::optional<Indices> counters =
      space.findCounters(op->getResult(0), access.indices);
  depth =
      counters
          ? sumOver(op, *counters, space.getCounter(keyLoop + 1)).value_or(0)
          : 0;
  if (depth <= 0)
    return false;
  auto locate = [&](const Contraction::Factor &factor) {
    return findSource(
        {factor.source, space.compose(factor.map.getResults(), *counters)});
  };
  query = locate(found->lhs);
  key = locate(found->rhs);
  if (dependsOn(query.indices, keyLoop))
    std::swap(query, key);
  if (dependsOn(query.indices, keyLoop))
    return false;
  // With grouped heads, several loops are the queries' alone.
  uint64_t most = 0;
  for (unsigned loop : llvm::seq(keyLoop))
    if (auto size = static_cast<uint64_t>(space.getSizes()[loop]);
        size >= most && dependsOn(query.indices, loop) &&
        !dependsOn(key.indices, loop) && !dependsOn(value.indices, loop))
      std::tie(most, queryLoop) = std::pair(size, loop);
  product = read;
  return most > 0;
}

/// Whether the squares from `op` on serve only `last`, and all of them.
bool AttentionSelector::isOnlyTraced(Operation *op, Operation *last) {
  SetVector<Operation *> squares;
  squares.insert(op);
  for (size_t i = 0; i < squares.size(); ++i)
    for (Operation *user : squares[i]->getUsers()) {
      if (user == last || isa<tensor::DimOp>(user))
        continue;
      if (!element.getTracedOps().contains(user) ||
          isa<tensor::ExtractSliceOp>(user))
        return false;
      squares.insert(user);
    }
  return true;
}

bool AttentionSelector::match(linalg::GenericOp op,
                              const Contraction::Factor &weights,
                              const Contraction::Factor &values) {
  std::optional<Indices> at = findIndices(op.getResult(0));
  std::optional<Indices> counters =
      at ? space.findCounters(op->getResult(0), *at) : std::nullopt;
  if (!counters || !sumOver(op, *counters, space.getCounter(keyLoop)))
    return false;
  value = findSource(
      {values.source, space.compose(values.map.getResults(), *counters)});
  Indices row = space.compose(weights.map.getResults(), *counters);
  auto features =
      llvm::filter_to_vector(llvm::seq(keyLoop), [&](unsigned loop) {
        return space.getSizes()[loop] != 1 && !dependsOn(row, loop);
      });
  if (features.size() != 1)
    return false;
  featureLoop = features[0];
  score = matchSoftmax(element, element.trace({weights.source, row}), keyLoop);
  return score && llvm::any_of(element.findReads(score), [&](Value read) {
           return matchProduct(read) && fitsKernel() &&
                  isOnlyTraced(element.getRead(read)->tensor.getDefiningOp(),
                               op);
         });
}

/// The slices that were looked through are no longer there to be checked.
void AttentionSelector::checkSlices(TensorBuilder &b) {
  for (Operation *op : element.getTracedOps()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
    if (!slice)
      continue;
    for (auto [offset, size, stride, room] :
         llvm::zip(slice.getStaticOffsets(), slice.getMixedSizes(),
                   slice.getStaticStrides(), b.getSizes(slice.getSource()))) {
      if (isa<Attribute>(size) && isa<Attribute>(room))
        continue;
      Value count = b.toValue(size);
      Value last = b.add(b.mul(b.sub(count, b.index(1)), b.index(stride)),
                         b.index(offset));
      Value isEmpty = b.isBelow(count, b.index(1));
      cf::AssertOp::create(
          b, slice.getLoc(),
          arith::OrIOp::create(b, isEmpty, b.isBelow(last, b.toValue(room))),
          "a slice reaches outside its tensor");
    }
  }
}

Value AttentionSelector::build(
    function_ref<OpFoldResult(TensorBuilder &)> countKeys) {
  SmallVector<Value> yielded = {element.getBuilder().convert(
      score, Float32Type::get(score.getContext()))};
  if (Value bound = boundScore(element, score, product))
    yielded.push_back(bound);
  SmallVector<Value> reads = element.findReads(yielded);
  llvm::erase(reads, product);
  SmallVector<Access> inputs = {findSource(query), findSource(key),
                                findSource(value)};
  for (Value read : reads)
    inputs.push_back(*element.getRead(read));

  auto last = cast<DestinationStyleOpInterface>(output.getDefiningOp());
  TensorBuilder b(last);
  checkSlices(b);
  Value out =
      b.empty(b.getSizes(last.getDpsInits()[0]), getElementTypeOrSelf(output));
  auto op = TiledAttentionOp::create(
      b, out.getType(), b.toValue(countKeys(b)),
      llvm::map_to_vector(inputs, [](Access &input) { return input.tensor; }),
      out,
      b.getAffineMapArrayAttr(llvm::map_to_vector(
          inputs, [&](Access &input) { return space.getMap(input.indices); })),
      queryLoop, featureLoop, depth, zeroIfBlind, LibraryAttentionAttr());
  Block *body = b.createBlock(&op.getScore());
  IRMapping mapping;
  mapping.map(product, b.convert(body->addArgument(b.getF32Type(), b.getLoc()),
                                 product.getType()));
  for (unsigned loop : llvm::seq(keyLoop + 2))
    reads.push_back(element.getCounter(loop));
  for (Value read : reads)
    mapping.map(read, body->addArgument(read.getType(), b.getLoc()));
  KernelYieldOp::create(b, element.emit(b, yielded, mapping));
  return op.getResult();
}

/// What is to replace `output`, or null.
static Value select(ext::AttentionOp op, Value output) {
  int64_t dim = op.getKey().getType().getRank() - 2;
  AttentionSelector selector(output, op.getKey().getType().getDimSize(dim));
  if (!selector.match(op))
    return {};
  return selector.build(
      [&](TensorBuilder &b) { return b.getSizes(op.getKey())[dim]; });
}

static Value select(linalg::GenericOp op, Value output) {
  std::optional<Contraction> found = Contraction::matchBody(op);
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  if (!found || loops.size() != 1 || !found->lhs.isOnlyWidened() ||
      !found->rhs.isOnlyWidened() || getElementTypeOrSelf(output).isF64() ||
      dependsOnlyOnWeights(found->lhs.source) ||
      dependsOnlyOnWeights(found->rhs.source))
    return {};
  for (auto [weights, values] :
       {std::pair(&found->lhs, &found->rhs), {&found->rhs, &found->lhs}})
    if (AttentionSelector selector(output, op.getStaticLoopRanges()[loops[0]]);
        selector.match(op, *weights, *values))
      return selector.build([&](TensorBuilder &b) {
        return cast<linalg::LinalgOp>(*op)
            .createLoopRanges(b, b.getLoc())[loops[0]]
            .size;
      });
  return {};
}

namespace {
struct SelectAttentionPass
    : baton::impl::SelectAttentionPassBase<SelectAttentionPass> {
  void runOnOperation() override {
    generalizeNamedOps(getOperation());
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (auto loops = dyn_cast<linalg::GenericOp>(op);
          loops ? Contraction::matchBody(loops).has_value()
                : isa<ext::AttentionOp>(op))
        ops.push_back(op);
    });
    bool changed = false;
    for (Operation *op : ops) {
      Value result = op->getResult(0);
      for (Value output : llvm::SmallSetVector<Value, 2>(
               llvm::from_range, std::array{findLastCopy(result), result})) {
        auto whole = dyn_cast<ext::AttentionOp>(op);
        Value tiled = whole ? select(whole, output)
                            : select(cast<linalg::GenericOp>(op), output);
        if (!tiled)
          continue;
        output.replaceAllUsesWith(tiled);
        changed = true;
        break;
      }
    }
    if (!changed)
      return;
    // The squares die once nothing asks them for a size.
    RewritePatternSet patterns(&getContext());
    memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
    tensor::DimOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};
} // namespace
