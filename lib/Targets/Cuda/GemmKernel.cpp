// Generates the products that no library takes: by packed weights, or over
// routed rows.
//
// A block takes one warp's width of columns for a few rows. Each lane has a
// column, and the warps share out the depth. A weight is decoded in registers,
// once for all those rows.

#include "BlockBuilder.h"
#include "Kernels.h"
#include "baton/Kernels/Decoding.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::baton;

/// The rows of a block. Those of a routed one are gathered, a warp's worth.
constexpr int64_t kRows = 8, kRoutedRows = kWarp;
/// Rows past the first are added, or skipped, so many at a time.
constexpr int64_t kRowUnit = 4;
/// The steps that one word of levels may hold.
constexpr int64_t kSteps = 8;
constexpr int64_t kStageBytesPerRow = 1024;

namespace {
/// Some rows that take the same matrix.
struct Rows {
  Value batch, matrix, count, depth;
  std::function<Value(Value)> find;
};

class GemmBuilder {
public:
  GemmBuilder(OpBuilder &builder, GemmOp op, SymbolTable *kernels)
      : b(builder, op, kernels), op(op), type(op.getSumType()),
        height(op.getRouted() ? kRoutedRows : kRows),
        stageDepth(kStageBytesPerRow / getBytes(type)),
        rows(b.getSize(op.getOut(), 1)), columns(b.getSize(op.getOut(), 2)) {
    // After the last matrix come the rows that take none.
    grid = {op.getRouted() ? b.add(b.getSize(op.getRhs(), 0), 1)
                           : b.getSize(op.getOut(), 0),
            b.ceilDiv(columns, kWarp),
            op.getRouted() ? b.index(1) : b.ceilDiv(rows, kRows)};
  }

  Value countThreads() {
    return b.mul(b.mul(grid[0], grid[1]), b.mul(grid[2], kBlock));
  }
  void build();

private:
  void buildRouted(Value matrix);
  void multiply(const Rows &own);
  void fillStage(const Rows &own, Value firstStep);
  Value readWeight(const Rows &own, Value step);
  void addSteps(const Rows &own, Value step, Value place,
                MutableArrayRef<Value> sums);
  void finish(Value sum, Value batch, Value row);

  BlockBuilder b;
  GemmOp op;
  Type type;
  int64_t height, stageDepth;
  Value rows, columns;
  std::array<Value, 3> grid;
  Value warp, lane, column, stage;
};
} // namespace

/// The rest of the last unit of rows, and of the depth, is zeros.
void GemmBuilder::fillStage(const Rows &own, Value firstStep) {
  Value thread = b.getThreadId(), step = b.add(firstStep, thread);
  Value whole = b.choose(b.isEqual(own.count, 1), 1,
                         b.mul(b.ceilDiv(own.count, kRowUnit), kRowUnit));
  b.when(b.isBelow(thread, stageDepth), [&] {
    b.loop(whole, [&](Value row) {
      Value element = b.real(type, 0);
      b.branch(arith::AndIOp::create(b, b.isBelow(row, own.count),
                                     b.isBelow(step, own.depth)),
               element, [&](bool isInside) {
                 if (isInside)
                   element = b.convert(
                       b.load(op.getLhs(),
                              b.skipUnitDims(op.getLhs(),
                                             {own.batch, own.find(row), step})),
                       type);
               });
      b.store(element, stage, b.add(b.mul(row, stageDepth), thread));
    });
  });
}

Value GemmBuilder::readWeight(const Rows &own, Value step) {
  bool isWhole = op.getDepth() > 0 && op.getDepth() % kSteps == 0;
  Value at = isWhole ? step : b.min(step, b.sub(own.depth, 1));
  Value inside = b.min(column, b.sub(columns, 1));
  TensorBuilder reader(b.getLoc());
  reader.restoreInsertionPoint(b.saveInsertionPoint());
  Value weight =
      op.isPacked() ? PackedWeight::of(op).read(reader, own.matrix, at, inside)
      : op.getTransposed() ? b.load(op.getRhs(), {own.matrix, inside, at})
                           : b.load(op.getRhs(), {own.matrix, at, inside});
  weight = b.convert(weight, type);
  return isWhole
             ? weight
             : b.choose(b.isBelow(step, own.depth), weight, b.real(type, 0));
}

/// Takes kSteps from `step`, which is at `place` in the stage.
void GemmBuilder::addSteps(const Rows &own, Value step, Value place,
                           MutableArrayRef<Value> sums) {
  SmallVector<Value> weights;
  for (int64_t i : llvm::seq(kSteps))
    weights.push_back(readWeight(own, b.add(step, i)));
  for (int64_t first = 0, end = 1; first < height;
       first = std::exchange(end, end / kRowUnit * kRowUnit + kRowUnit))
    b.branch(b.isBelow(first, own.count), sums.slice(first, end - first),
             [&](bool exists) {
               for (int64_t row = first; exists && row < end; ++row)
                 for (auto [factor, weight] : llvm::zip(
                          b.loadAligned(stage, b.add(place, row * stageDepth),
                                        kSteps),
                          weights))
                   sums[row] =
                       math::FmaOp::create(b, factor, weight, sums[row]);
             });
}

static Value applyGelu(BlockBuilder &b, Value x) {
  auto times = [&](Value y, double factor) -> Value {
    return arith::MulFOp::create(b, y, b.real(x.getType(), factor));
  };
  Value cube = arith::MulFOp::create(b, x, arith::MulFOp::create(b, x, x));
  Value slope = math::TanhOp::create(
      b, b.sum(times(x, kGeluLinear), times(cube, kGeluCubic)));
  return arith::MulFOp::create(b, times(x, 0.5),
                               b.sum(slope, b.real(x.getType(), 1)));
}

void GemmBuilder::finish(Value sum, Value batch, Value row) {
  if (Value bias = op.getBias())
    sum = b.sum(
        sum, b.convert(b.load(bias, b.skipUnitDims(bias, {batch, row, column})),
                       type));
  if (Value addend = op.getAddend())
    sum = b.sum(sum, b.convert(b.load(addend, {batch, row, column}), type));
  if (op.getLibraryAttr().getRelu())
    sum = arith::MaximumFOp::create(b, sum, b.real(type, 0));
  if (op.getLibraryAttr().getGelu())
    sum = applyGelu(b, sum);
  b.store(b.convert(sum, getElementTypeOrSelf(op.getOut())), op.getOut(),
          {batch, row, column});
}

void GemmBuilder::multiply(const Rows &own) {
  SmallVector<Value> sums(height, b.real(type, 0));
  b.loop(0, own.depth, stageDepth, sums, [&](Value firstStep) {
    fillStage(own, firstStep);
    b.synchronize();
    Value end = b.min(b.sub(own.depth, firstStep), stageDepth);
    b.loop(b.mul(warp, kSteps), end, kWarps * kSteps, sums, [&](Value place) {
      addSteps(own, b.add(firstStep, place), place, sums);
    });
    b.synchronize();
  });
  // Each warp in turn adds up one row's parts.
  for (int64_t first = 0; first < height; first += kWarps)
    b.when(b.isBelow(first, own.count), [&] {
      for (int64_t row : llvm::seq(kWarps))
        b.store(sums[first + row], stage, b.add(b.getThreadId(), row * kBlock));
      b.synchronize();
      Value row = b.add(warp, first);
      b.when(arith::AndIOp::create(b, b.isBelow(row, own.count),
                                   b.isBelow(column, columns)),
             [&] {
               Value parts = b.add(b.mul(warp, kBlock), lane);
               Value sum = b.load(stage, parts);
               for (int64_t part = 1; part < kWarps; ++part)
                 sum = b.sum(sum, b.load(stage, b.add(parts, part * kWarp)));
               finish(sum, own.batch, own.find(row));
             });
      b.synchronize();
    });
}

/// Every warp looks through the routes, and the first lists the block's rows in
/// a ring. A matrix that no row takes is not read.
void GemmBuilder::buildRouted(Value matrix) {
  constexpr int64_t kRing = 2 * kRoutedRows;
  Value ring = b.getShared("rows", kRing, b.getIndexType());
  Value matrices = b.getSize(op.getRhs(), 0);
  auto countBits = [&](Value bits) -> Value {
    return arith::IndexCastUIOp::create(b, b.getIndexType(),
                                        math::CtPopOp::create(b, bits));
  };
  Value one = arith::ConstantIntOp::create(b, 1, 32);
  Value bit = arith::ShLIOp::create(
      b, one, arith::IndexCastUIOp::create(b, b.getI32Type(), lane));
  std::array<Value, 2> counts = {b.index(0), b.index(0)};
  auto &[listed, done] = counts;
  // One more turn empties the ring.
  b.loop(0, b.add(rows, kWarp), kWarp, counts, [&](Value firstRow) {
    Value row = b.add(firstRow, lane);
    Value route = b.index(-1);
    b.branch(b.isBelow(row, rows), route, [&](bool exists) {
      if (exists)
        route = arith::MinUIOp::create(
            b, matrices,
            getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                            b.load(op.getRoutes(), row)));
    });
    Value isOwn = b.isEqual(route, matrix);
    Value lanes = b.reduceLanes(
        b.choose(isOwn, bit, arith::ConstantIntOp::create(b, 0, 32)), kWarp,
        [&](Value x, Value y) { return arith::OrIOp::create(b, x, y); });
    Value before = countBits(arith::AndIOp::create(b, lanes, b.sub(bit, one)));
    b.when(arith::AndIOp::create(b, isOwn, b.isEqual(warp, 0)),
           [&] { b.store(row, ring, b.rem(b.add(listed, before), kRing)); });
    listed = b.add(listed, countBits(lanes));
    Value count = b.min(b.sub(listed, done), kRoutedRows);
    count = b.choose(arith::OrIOp::create(b, b.isEqual(count, kRoutedRows),
                                          b.isBelow(rows, b.add(firstRow, 1))),
                     count, 0);
    b.when(b.isBelow(0, count), [&] {
      b.synchronize();
      multiply(
          {b.index(0), matrix, count,
           b.choose(b.isBelow(matrix, matrices), b.getSize(op.getLhs(), 2), 0),
           [&](Value own) {
             return b.load(ring, b.rem(b.add(counts[1], own), kRing));
           }});
    });
    done = b.add(done, count);
  });
}

void GemmBuilder::build() {
  SmallVector<Value> at = b.split(b.getBlockId(), grid);
  warp = b.div(b.getThreadId(), kWarp);
  lane = b.rem(b.getThreadId(), kWarp);
  column = b.add(b.mul(at[1], kWarp), lane);
  stage = b.getShared("stage", std::max(height * stageDepth, kWarps * kBlock),
                      type);
  if (op.getRouted())
    return buildRouted(at[0]);
  Value first = b.mul(at[2], kRows);
  multiply({at[0], b.skipUnitDims(op.getRhs(), at[0])[0],
            b.min(b.sub(rows, first), kRows), b.getSize(op.getLhs(), 2),
            [&](Value row) { return b.add(first, row); }});
}

Value cuda::countThreads(OpBuilder &builder, GemmOp op) {
  return GemmBuilder(builder, op, nullptr).countThreads();
}

void cuda::buildKernel(OpBuilder &builder, GemmOp op, SymbolTable &kernels) {
  GemmBuilder(builder, op, &kernels).build();
}
