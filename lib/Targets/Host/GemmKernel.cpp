// Generates the loops of a GEMM around its tiles.
//
// A task is one panel for one block of rows, or in a routed product for all of
// them. The sums of a tile go to the stack, and from there through the
// epilogue, a plain loop for LLVM to vectorise.

#include "GemmKernel.h"
#include "RoundedRows.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
class GemmBuilder {
public:
  GemmBuilder(OpBuilder &builder, GemmOp op, const HostTarget &target)
      : b(builder, op), op(op), plan(op, target),
        rows(b.getSize(op.getOut(), 1)), columns(b.getSize(op.getOut(), 2)),
        blocks(b.ceilDiv(rows, plan.blockRows)),
        panels(b.ceilDiv(columns, plan.width)),
        roundsRows(RoundedRows::suit(plan, target)) {}

  Value countTasks() {
    return op.getRouted()
               ? panels
               : b.mul(b.mul(b.getSize(op.getOut(), 0), blocks), panels);
  }
  void build(Value begin, Value end);

private:
  void buildTask(Value task, Value isFirst);
  Value areFew(const GemmSlice &slice) {
    return b.isBelow(op.getRouted() ? slice.rows : rows, kFewRows + 1);
  }
  void enterBlock(const GemmSlice &slice);
  void storeSums(const Tile &tile, ValueRange vectors);
  void buildRouted(Value begin, Value end);
  void buildPanel(GemmSlice slice, Value depth);
  void buildSlice(const GemmSlice &slice, Value isLast);
  void buildTiles(const Tile &tile, Value height, Value isStaged);
  void prefetchOutputs(const Tile &tile, Value height);
  void finishSums(const GemmSlice &slice, Value row, Value first,
                  ValueRange lanes);
  void buildEpilogue(const Tile &tile, Value height);

  KernelBuilder b;
  GemmOp op;
  GemmPlan plan;
  Value rows, columns, blocks, panels;
  bool roundsRows;
  std::optional<RoundedRows> rounded;
  std::optional<LhsReader> lhs;
  std::optional<PanelReader> rhs;
  Value sums;
};
} // namespace

void GemmBuilder::prefetchOutputs(const Tile &tile, Value height) {
  const GemmSlice &slice = tile.slice;
  SmallVector<Value> buffers = op.getEpilogueInputs();
  buffers.push_back(op.getOut());
  b.loop(height, [&](Value i) {
    Value row = slice.findRow(b, b.add(tile.row, i));
    for (Value buffer : buffers) {
      auto type = cast<ShapedType>(buffer.getType());
      if (type.getDimSize(1) == 1 || type.getDimSize(2) == 1 ||
          !type.getElementType().isIntOrFloat())
        continue;
      int64_t perLine = kCacheLineBytes /
                        std::max<int64_t>(getBytes(type.getElementType()), 1);
      for (int64_t lane = 0; lane < plan.width + perLine - 1; lane += perLine) {
        Value column = b.add(slice.firstColumn, std::min(lane, plan.width - 1));
        b.prefetch(buffer, b.skipUnitDims(buffer, {slice.batch, row, column}),
                   3);
      }
    }
  });
}

/// Several `lanes` of a row take their steps in turn, so that a long chain of
/// ops does not leave the core waiting.
void GemmBuilder::finishSums(const GemmSlice &slice, Value row, Value first,
                             ValueRange lanes) {
  SmallVector<Value> results, places;
  for (Value lane : lanes) {
    results.push_back(b.load(sums, b.add(first, lane)));
    places.push_back(b.add(slice.firstColumn, lane));
  }
  if (Block *body = op.getEpilogueBody()) {
    std::vector<IRMapping> mappings(lanes.size());
    for (auto [mapping, sum, column] : llvm::zip(mappings, results, places)) {
      mapping.map(body->getArgument(0), sum);
      for (auto [argument, input] :
           llvm::zip(body->getArguments().drop_front(), op.getEpilogueInputs()))
        mapping.map(
            argument,
            b.load(input, b.skipUnitDims(input, {slice.batch, row, column})));
    }
    for (Operation &step : body->without_terminator())
      for (IRMapping &mapping : mappings)
        b.clone(step, mapping);
    for (auto [mapping, result] : llvm::zip(mappings, results))
      result = mapping.lookupOrDefault(body->getTerminator()->getOperand(0));
  }
  for (auto [result, column] : llvm::zip(results, places))
    b.store(result, op.getOut(), {slice.batch, row, column});
}

void GemmBuilder::buildEpilogue(const Tile &tile, Value height) {
  const GemmSlice &slice = tile.slice;
  b.branch(b.isEqual(slice.columns, plan.width), [&](bool isWhole) {
    b.loop(height, [&](Value i) {
      Value row = slice.findRow(b, b.add(tile.row, i));
      Value first = b.add(tile.place, b.mul(i, plan.width));
      b.loop(isWhole ? b.index(plan.lanes) : slice.columns, [&](Value lane) {
        SmallVector<Value> lanes;
        for (int64_t vector : llvm::seq(isWhole ? plan.vectors : 1))
          lanes.push_back(b.add(lane, vector * plan.lanes));
        finishSums(slice, row, first, lanes);
      });
    });
  });
}

void GemmBuilder::storeSums(const Tile &tile, ValueRange vectors) {
  b.branch(b.isEqual(tile.slice.firstStep, 0), [&](bool isFirst) {
    for (int64_t i : llvm::seq(std::ssize(vectors))) {
      Value at = b.add(tile.place, i * plan.lanes);
      b.store(isFirst ? vectors[i]
                      : b.sum(b.loadVector(sums, at, plan.lanes), vectors[i]),
              sums, at);
    }
  });
}

/// A tile that is not full is made of smaller ones, which need no stage if rhs
/// is packed.
void GemmBuilder::buildTiles(const Tile &tile, Value height, Value isStaged) {
  auto build = [&](Value skipped, int64_t count, bool staged) {
    Value row = b.add(tile.row, skipped);
    Tile part{tile.slice, row, sums,
              b.add(tile.place, b.mul(skipped, plan.width))};
    if (!rounded || staged)
      return storeSums(
          part, sumInRegisters(b, plan, *lhs, *rhs, part, count, staged));
    b.branch(areFew(tile.slice), [&](bool few) {
      storeSums(part,
                few ? rounded->sum(*rhs, part, count)
                    : sumInRegisters(b, plan, *lhs, *rhs, part, count, false));
    });
  };
  b.branch(b.isEqual(height, plan.tileRows), [&](bool isFull) {
    if (isFull)
      return b.branch(isStaged, [&](bool staged) {
        build(b.index(0), plan.tileRows, staged);
      });
    if (ShapedType::isStatic(plan.rows))
      return build(b.index(0), plan.rows % plan.tileRows, !op.isPacked());
    for (int64_t count = 1; count < plan.tileRows; count *= 2)
      b.when(b.isEqual(b.rem(b.div(height, count), 2), 1),
             [&] { build(b.rem(height, count), count, !op.isPacked()); });
  });
}

void GemmBuilder::buildSlice(const GemmSlice &slice, Value isLast) {
  Value isStaged = arith::ConstantIntOp::create(b, !op.isPacked(), 1);
  if (plan.needsDecoding())
    isStaged = b.isBelow(kFewRows, op.getRouted() ? slice.rows : rows);
  b.when(isStaged, [&] { rhs->fillStage(slice); });
  b.loop(0, slice.rows, plan.tileRows, {}, [&](Value row) {
    bool areFull =
        ShapedType::isStatic(plan.rows) && plan.rows % plan.tileRows == 0;
    Value height = areFull ? b.index(plan.tileRows)
                           : b.min(b.sub(slice.rows, row), plan.tileRows);
    Tile tile{slice, row, sums,
              plan.isOneSlice() ? b.index(0) : b.mul(row, plan.width)};
    b.when(isLast, [&] { prefetchOutputs(tile, height); });
    if (plan.method == GemmPlan::Method::Amx)
      buildAmxTile(b, plan, *lhs, *rhs, tile, height);
    else
      buildTiles(tile, height, isStaged);
    b.when(isLast, [&] { buildEpilogue(tile, height); });
  });
}

void GemmBuilder::buildPanel(GemmSlice slice, Value depth) {
  slice.firstColumn = b.mul(slice.panel, plan.width);
  slice.columns = isZeroInteger(b.rem(columns, plan.width))
                      ? b.index(plan.width)
                      : b.min(b.sub(columns, slice.firstColumn), plan.width);
  if (plan.isOneSlice()) {
    slice.firstStep = b.index(0);
    slice.depth = depth;
    return buildSlice(slice, arith::ConstantIntOp::create(b, 1, 1));
  }
  // An empty sum still has to write its zeros.
  b.loop(0, b.max(depth, 1), plan.sliceDepth, {}, [&](Value firstStep) {
    Value left = b.sub(depth, firstStep);
    slice.firstStep = firstStep;
    slice.depth = b.min(left, plan.sliceDepth);
    buildSlice(slice, b.isEqual(slice.depth, left));
  });
}

static Value getDepth(KernelBuilder &b, GemmOp op) {
  return op.getWindows() ? b.index(op.getDepth()) : b.getSize(op.getLhs(), 2);
}

void GemmBuilder::enterBlock(const GemmSlice &slice) {
  if (op.getPrologue())
    lhs->fill(slice);
  if (rounded)
    b.when(areFew(slice), [&] { rounded->fill(*lhs, slice); });
}

void GemmBuilder::buildTask(Value task, Value isFirst) {
  // Equal blocks share out evenly among threads.
  Value blockRows =
      b.mul(b.ceilDiv(b.ceilDiv(rows, b.max(blocks, 1)), plan.tileRows),
            plan.tileRows);
  GemmSlice slice;
  Value block = b.div(task, b.max(panels, 1));
  slice.panel = b.rem(task, b.max(panels, 1));
  slice.batch = b.div(block, b.max(blocks, 1));
  slice.matrix =
      op.getRhs().getType().getDimSize(0) == 1 ? b.index(0) : slice.batch;
  slice.firstRow = b.mul(b.rem(block, b.max(blocks, 1)), blockRows);
  slice.rows = b.min(b.sub(rows, slice.firstRow), blockRows);
  b.when(arith::OrIOp::create(b, isFirst, b.isEqual(slice.panel, 0)),
         [&] { enterBlock(slice); });
  buildPanel(slice, getDepth(b, op));
}

/// A block is the next rows that take one matrix, so a matrix that no row takes
/// is not read. After the last come the rows that take none, with an empty sum.
void GemmBuilder::buildRouted(Value begin, Value end) {
  GemmSlice slice;
  slice.batch = b.index(0);
  slice.rowList = b.allocate(plan.blockRows, b.getIndexType());
  Value matrices = b.getSize(op.getRhs(), 0);
  b.loop(b.add(matrices, 1), [&](Value matrix) {
    Value exists = b.isBelow(matrix, matrices);
    slice.matrix = b.choose(exists, matrix, 0);
    Value count = b.index(0);
    b.loop(0, rows, 1, count, [&](Value row) {
      Value route = getValueOrCreateCastToIndexLike(
          b, b.getLoc(), b.getIndexType(), b.load(op.getRoutes(), row));
      route = arith::MinUIOp::create(b, route, matrices);
      b.store(row, slice.rowList, count);
      slice.rows = b.choose(b.isEqual(route, matrix), b.add(count, 1), count);
      Value isReady = b.isEqual(slice.rows, plan.blockRows);
      isReady =
          arith::OrIOp::create(b, isReady, b.isEqual(b.add(row, 1), rows));
      b.when(arith::AndIOp::create(b, isReady, b.isBelow(0, slice.rows)), [&] {
        enterBlock(slice);
        b.loop(begin, end, 1, {}, [&](Value panel) {
          slice.panel = panel;
          buildPanel(slice, b.choose(exists, getDepth(b, op), 0));
        });
      });
      count = b.choose(isReady, 0, slice.rows);
    });
  });
}

void GemmBuilder::build(Value begin, Value end) {
  lhs.emplace(b, plan);
  rhs.emplace(b, plan);
  if (roundsRows)
    rounded.emplace(b, plan);
  sums = b.allocate((plan.isOneSlice() ? plan.tileRows : plan.blockRows) *
                        plan.width,
                    plan.sumType);
  if (plan.method == GemmPlan::Method::Amx)
    setUpAmx(b);
  if (op.getRouted())
    buildRouted(begin, end);
  else
    b.loop(begin, end, 1, {},
           [&](Value task) { buildTask(task, b.isEqual(task, begin)); });
  if (plan.method == GemmPlan::Method::Amx)
    releaseAmx(b);
}

LogicalResult baton::checkGemmTarget(GemmOp op, const HostTarget &target) {
  GemmPlan plan(op, target);
  bool fits = plan.width % plan.lanes == 0;
  if (plan.method == GemmPlan::Method::Amx)
    fits = plan.width == HostTarget::kAmxBlock && !op.getWindows() &&
           plan.depth % HostTarget::kAmxBlock == 0;
  else if (plan.method == GemmPlan::Method::Pairs)
    fits &=
        plan.encoding && (plan.sumType.isFloat() ? target.hasBf16Pairs()
                                                 : target.hasIntegerPairs());
  if (fits)
    return success();
  return op.emitError("this product was laid out for another processor; give "
                      "baton-select-gemms the same device and target-cpu");
}

Value baton::countGemmTasks(OpBuilder &builder, GemmOp op,
                            const HostTarget &target) {
  return GemmBuilder(builder, op, target).countTasks();
}

void baton::buildGemmKernel(OpBuilder &builder, GemmOp op, Value begin,
                            Value end, const HostTarget &target) {
  GemmBuilder(builder, op, target).build(begin, end);
}
