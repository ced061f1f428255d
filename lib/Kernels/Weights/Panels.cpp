// Packs a weight into the panels that a GEMM reads.

#include "Weights/Panels.h"
#include "Weights/IntegerRange.h"
#include "baton/Analysis/Weights.h"

#include <numeric>

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kPackedBlockDepth = 16;
/// Where depth is contiguous: with one cache line of each column at a time,
/// every read would wait for memory.
constexpr int64_t kPackedRunDepth = 64;

/// A tensor that is much smaller than the matrix is computed first, once for
/// each of its elements. A slice of a stored weight stays, so that only its
/// rows are fetched.
static bool isWorthTracing(Operation *op, int64_t elements) {
  auto type = cast<ShapedType>(op->getResultTypes()[0]);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return type.hasStaticShape() && slice.getSourceType().hasStaticShape() &&
           !isStoredWeight(slice.getSource());
  // Levels are unpacked into a few parts. Whole weights are better joined
  // first.
  if (isa<tensor::ConcatOp>(op))
    return type.getElementType().isInteger() && op->getNumOperands() <= 8;
  return type.hasStaticShape() &&
         (op->getNumRegions() == 0 || type.getNumElements() * 4 >= elements ||
          llvm::all_of(
              op->getRegion(0).front().without_terminator(),
              [](Operation &step) {
                return isa<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(step);
              }));
}

WeightMatrix::WeightMatrix(Location loc, MatrixSizes sizes,
                           function_ref<Value(Element &)> trace)
    : sizes(sizes),
      element(loc, LoopSpace(loc.getContext(), sizes),
              [sizes](Operation *op) {
                return isWorthTracing(op, llvm::product_of(sizes));
              }),
      weight(trace(element)) {
  if (weight.getType().isF64())
    return;
  weight = skipWidening(weight);
  // A weight that is stored as such needs no scales.
  if (!element.getRead(weight))
    scaled = ScaledLevels::match(element, weight);
}

static MatrixSizes getTransposedSizes(Value tensor) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  return {shape.size() > 2 ? shape[0] : 1, shape.back(), shape.end()[-2]};
}

WeightMatrix::WeightMatrix(Value tensor)
    : WeightMatrix(
          tensor.getLoc(), getTransposedSizes(tensor), [&](Element &element) {
            Indices at = element.getSpace().getCounters(3);
            std::swap(at[1], at[2]);
            return element.trace(
                {tensor, Indices(ArrayRef(at).take_back(
                             cast<ShapedType>(tensor.getType()).getRank()))});
          }) {}

Type WeightMatrix::getLevelType() {
  if (weight.getType().isFloat())
    return scaled ? scaled->encoding.getLevel() : weight.getType();
  unsigned bits = 8;
  while (!fitsInBits(weight, bits, &element))
    bits *= 2;
  return IntegerType::get(weight.getContext(), bits);
}

bool WeightMatrix::isDepthContiguous(Value root) {
  SmallVector<Value> reads = element.findReads(root);
  auto *largest = llvm::max_element(reads, [&](Value x, Value y) {
    auto count = [&](Value read) {
      auto type = cast<ShapedType>(element.getRead(read)->tensor.getType());
      return type.hasStaticShape() ? type.getNumElements() : 0;
    };
    return count(x) < count(y);
  });
  AffineExpr index = largest == reads.end()
                         ? AffineExpr()
                         : getInnermostIndex(*element.getRead(*largest));
  return index && index.isFunctionOfDim(1);
}

/// `compute` is given the batch, the row of the panel and the column.
Value WeightMatrix::buildPanels(TensorBuilder &b, int64_t rows, int64_t width,
                                Value root, Type type,
                                function_ref<Value(ValueRange)> compute) {
  // Depth goes in blocks, so that both the reads and the writes are in runs.
  bool alongDepth = isDepthContiguous(root);
  int64_t block =
      std::gcd(rows, alongDepth ? kPackedRunDepth : kPackedBlockDepth);
  Value empty = tensor::EmptyOp::create(
      b,
      ArrayRef{sizes[0], llvm::divideCeilSigned(sizes[2], width), rows / block,
               block, width},
      type);
  // The loop over each of those dimensions.
  std::array<unsigned, 5> order = {0, 2, 1, 3, 4};
  if (alongDepth)
    order = {0, 1, 2, 4, 3};
  AffineMap written = AffineMap::getPermutationMap(order, b.getContext());
  Value panels =
      b.loop({}, {{empty, Indices(written.getResults())}}, [&](ValueRange) {
        SmallVector<Value> at;
        for (unsigned loop : order)
          at.push_back(linalg::IndexOp::create(b, loop));
        Value column = b.add(b.mul(at[1], b.index(width)), at[4]);
        column = b.min(column, b.index(sizes[2] - 1));
        Value row = b.add(b.mul(at[2], b.index(block)), at[3]);
        return SmallVector<Value>{compute({at[0], row, column})};
      })[0];
  return tensor::CollapseShapeOp::create(
      b, panels, ArrayRef<ReassociationIndices>{{0}, {1}, {2, 3}, {4}});
}

Value WeightMatrix::buildWord(TensorBuilder &b, const Panels &panels,
                              Value level, ValueRange place) {
  int64_t perWord = panels.encoding ? panels.encoding.getPerWord() : 1;
  Value word;
  for (int64_t position : llvm::seq(perWord)) {
    Value step = b.add(b.mul(place[1], b.index(perWord)), b.index(position));
    bool isPadded = sizes[1] % panels.depthUnit != 0;
    Value part = element.emitAt(
        b, level,
        {place[0], isPadded ? b.min(step, b.index(sizes[1] - 1)) : step,
         place[2]});
    if (isPadded)
      part =
          b.select(b.isBelow(step, b.index(sizes[1])), part,
                   arith::ConstantOp::create(b, b.getZeroAttr(part.getType())));
    if (perWord == 1)
      return part;
    Type type = panels.encoding.getWordType();
    part = b.createOrFold<arith::BitcastOp>(
        b.getIntegerType(part.getType().getIntOrFloatBitWidth()), part);
    part = convertScalarToDtype(b, b.getLoc(), part, type,
                                /*isUnsignedCast=*/true);
    part = b.createOrFold<arith::ShLIOp>(
        part, arith::ConstantIntOp::create(
                  b, type, position * type.getIntOrFloatBitWidth() / perWord));
    word = word ? arith::OrIOp::create(b, word, part) : part;
  }
  return word;
}

Value WeightMatrix::buildGroups(TensorBuilder &b, int64_t depth) {
  Type type = b.getI32Type();
  // Looking each index up in these is what checks it.
  Value numbers = b.generate(
      {b.getIndexAttr(scaled->groups)}, type, [&](ValueRange at) -> Value {
        return arith::IndexCastOp::create(b, type, at[0]);
      });
  return b.generate({b.getIndexAttr(depth)}, type, [&](ValueRange at) {
    Value zero = b.index(0), step = b.min(at[0], b.index(sizes[1] - 1));
    return b.read(numbers,
                  element.emitAt(b, scaled->index, {zero, step, zero}));
  });
}

Panels WeightMatrix::pack(TensorBuilder &b, int64_t width, bool inPairs,
                          int64_t depthUnit) {
  Panels panels{{}, sizes};
  Value level = scaled ? scaled->level : weight;
  if (scaled) {
    panels.encoding = scaled->encoding;
  } else if (inPairs) {
    level = element.getBuilder().convert(level, getLevelType());
    panels.encoding = EncodingAttr::get(b.getContext(), level.getType(), 2, 0,
                                        0, false, false, false, {});
  }
  EncodingAttr encoding = panels.encoding;
  int64_t perWord = encoding ? encoding.getPerWord() : 1;
  panels.depthUnit =
      std::lcm(depthUnit, scaled ? encoding.getGroup() : perWord);
  auto depth = static_cast<int64_t>(llvm::alignTo(sizes[1], panels.depthUnit));
  panels.words = buildPanels(
      b, depth / perWord, width, level,
      encoding ? encoding.getWordType() : level.getType(),
      [&](ValueRange place) { return buildWord(b, panels, level, place); });
  if (!scaled)
    return panels;
  for (auto [root, packed] : {std::pair(scaled->scale, &panels.scales),
                              {scaled->offset, &panels.offsets}})
    if (root)
      *packed = buildPanels(
          b, scaled->index ? scaled->groups : depth / encoding.getGroup(),
          width, root, root.getType(), [&](ValueRange place) {
            IRMapping known;
            if (scaled->index)
              known.map(scaled->index, place[1]);
            Value step = b.mul(place[1], b.index(encoding.getGroup()));
            return element.emitAt(b, root, {place[0], step, place[2]}, known);
          });
  if (scaled->index)
    panels.groups = buildGroups(b, depth);
  return panels;
}
