// Generates a linalg op's loops in an order that LLVM vectorises.

#include "LoopKernel.h"
#include "BlockedSum.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

/// A loop this long shares out evenly among threads.
constexpr int64_t kEnoughTasks = 32;
/// A `?` is usually the rows of a micro-batch, which are few.
constexpr int64_t kAssumedDynamicSize = 4;

/// The terms in one block of a long sum: along a row, where vectors share them
/// out, and down a column, of which so many are summed side by side.
constexpr int64_t kRowBlock = 4096;
constexpr int64_t kColumnBlock = 256;
constexpr int64_t kColumnsAtOnce = 1024;

namespace {
struct LoopPlan {
  explicit LoopPlan(linalg::LinalgOp op);

  /// From the outermost loop to the innermost.
  SmallVector<unsigned> order;
  /// The loop whose iterations are the tasks, if any are independent.
  std::optional<unsigned> taskLoop;
  /// The depth below which the outputs stay in registers.
  size_t registerDepth = 0;
  SmallVector<unsigned> reductions;
  /// For a long sum, the depth of the first of those.
  std::optional<size_t> blockedDepth;
  /// For a row kernel, the innermost loops, which it goes over several times.
  SmallVector<unsigned> row;
};
} // namespace

/// Whether the largest input is contiguous along one of the `reductions`.
static bool reducesAlongRows(linalg::LinalgOp op,
                             ArrayRef<unsigned> reductions) {
  OpOperand *largest = findLargestInput(op);
  AffineExpr index = largest ? getContiguousIndex(op, *largest) : AffineExpr();
  if (!index)
    return true;
  auto loop = dyn_cast<AffineDimExpr>(index);
  return loop && llvm::is_contained(reductions, loop.getPosition());
}

LoopPlan::LoopPlan(linalg::LinalgOp op) : row(findRowLoops(op)) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<unsigned> independent = findIndependentLoops(op);
  // An op that gathers what it reads knows the best order itself.
  if (op.getNumDpsInputs() == 0 || !row.empty())
    llvm::sort(independent);
  for (unsigned loop : llvm::seq<unsigned>(ranges.size()))
    if (!llvm::is_contained(independent, loop))
      (ranges[loop] == 1 ? order : reductions).push_back(loop);

  bool inRegisters =
      (independent.empty() || reducesAlongRows(op, reductions)) &&
      !outputsVaryWith(op, reductions);
  order.append(independent);
  registerDepth = inRegisters ? order.size() : ranges.size();
  bool innermostIndependent = !inRegisters && !independent.empty();
  order.insert(order.end() - (innermostIndependent ? 1 : 0), reductions.begin(),
               reductions.end());
  if (BlockedSum::isLong(op, reductions,
                         inRegisters ? kRowBlock : kColumnBlock))
    blockedDepth = llvm::find(order, reductions.front()) - order.begin();

  // Splitting the vectorised loop among threads is the last resort.
  if (!row.empty())
    llvm::erase_if(independent, [&](unsigned loop) {
      return llvm::is_contained(row, loop);
    });
  else if (independent.size() > 1 && independent.back() == order.back())
    independent.pop_back();
  int64_t most = 0;
  for (unsigned loop : independent) {
    int64_t size = ShapedType::isDynamic(ranges[loop])
                       ? kAssumedDynamicSize
                       : std::min(ranges[loop], kEnoughTasks);
    if (size > most) {
      most = size;
      taskLoop = loop;
    }
  }
}

namespace {
class LoopBuilder {
public:
  LoopBuilder(OpBuilder &builder, linalg::LinalgOp op, Value begin, Value end)
      : b(op.getLoc(), builder), op(op), plan(op), begin(begin), end(end),
        ranges(op.createLoopRanges(b, op.getLoc())), body(b, op) {}

  /// Builds the loops from `depth` inwards. Below the register depth, it takes
  /// and returns the outputs' values.
  SmallVector<Value> build(size_t depth, ValueRange outputs);

private:
  SmallVector<Value> buildLoop(size_t depth, ValueRange outputs);
  SmallVector<Value> buildBody(ValueRange outputs);
  void buildLongSum();
  Value buildRowTotal(size_t depth);
  std::pair<Value, Value> getBounds(unsigned loop);

  ImplicitLocOpBuilder b;
  linalg::LinalgOp op;
  LoopPlan plan;
  Value begin;
  Value end;
  SmallVector<Range, 4> ranges;
  KernelBody body;
};
} // namespace

SmallVector<Value> LoopBuilder::build(size_t depth, ValueRange outputs) {
  if (body.isFindingTotal())
    return buildLoop(depth, outputs);
  if (!plan.row.empty() && depth + plan.row.size() == plan.order.size())
    body.findRowTotals([&] { return buildRowTotal(depth); });
  if (depth == plan.blockedDepth) {
    buildLongSum();
    return {};
  }
  if (depth != plan.registerDepth)
    return buildLoop(depth, outputs);
  body.storeOutputs(buildLoop(depth, body.loadOutputs()));
  return {};
}

std::pair<Value, Value> LoopBuilder::getBounds(unsigned loop) {
  if (loop == plan.taskLoop)
    return {begin, end};
  return {arith::ConstantIndexOp::create(b, 0),
          getValueOrCreateConstantIndexOp(b, b.getLoc(), ranges[loop].size)};
}

void LoopBuilder::buildLongSum() {
  unsigned innermost = plan.order.back();
  bool sumsColumns = innermost != plan.reductions.back();
  BlockedSum sum(body, sumsColumns ? kColumnBlock : kRowBlock);
  for (unsigned loop : plan.reductions) {
    auto [first, last] = getBounds(loop);
    sum.addLoop(first, last, 1,
                [this, loop](Value counter) { body.counters[loop] = counter; });
  }
  OpBuilder::InsertionGuard guard(b);
  if (sumsColumns) {
    auto [first, last] = getBounds(innermost);
    Value width = arith::ConstantIndexOp::create(b, kColumnsAtOnce);
    auto loop = scf::ForOp::create(b, first, last, width);
    b.setInsertionPointToStart(loop.getBody());
    Value left = loop.getInductionVar();
    sum.setLanes(
        arith::MinSIOp::create(b, arith::SubIOp::create(b, last, left), width),
        kColumnsAtOnce, [=, this](Value lane) {
          body.counters[innermost] = arith::AddIOp::create(b, left, lane);
        });
  }
  sum.build([&](ValueRange totals) { body.addToOutputs(totals); });
}

Value LoopBuilder::buildRowTotal(size_t depth) {
  if (!BlockedSum::isLong(body, plan.row, kRowBlock))
    return buildLoop(depth, body.getNeutralOutputs())[0];
  BlockedSum sum(body, kRowBlock);
  for (unsigned loop : plan.row) {
    auto [first, last] = getBounds(loop);
    sum.addLoop(first, last, 1,
                [this, loop](Value counter) { body.counters[loop] = counter; });
  }
  Value total;
  sum.build([&](ValueRange totals) { total = totals[0]; });
  return total;
}

SmallVector<Value> LoopBuilder::buildLoop(size_t depth, ValueRange outputs) {
  if (depth == plan.order.size())
    return buildBody(outputs);
  unsigned dim = plan.order[depth];
  auto [first, last] = getBounds(dim);
  return scf::ForOp::create(
             b, first, last, arith::ConstantIndexOp::create(b, 1), outputs,
             [&](OpBuilder &, Location, Value counter, ValueRange carried) {
               body.counters[dim] = counter;
               scf::YieldOp::create(b, build(depth + 1, carried));
             })
      .getResults();
}

SmallVector<Value> LoopBuilder::buildBody(ValueRange outputs) {
  SmallVector<Value> results = body.compute(outputs);
  for (auto [result, output] : llvm::zip(results, outputs)) {
    // A sum can be vectorised only if its terms may be added in any order.
    Operation *combiner = result.getDefiningOp();
    if (isa_and_present<arith::AddFOp, arith::MulFOp>(combiner) &&
        (plan.registerDepth < plan.order.size() || body.isFindingTotal()) &&
        llvm::is_contained(combiner->getOperands(), output))
      combiner->setAttr("fastmath", b.getAttr<arith::FastMathFlagsAttr>(
                                        arith::FastMathFlags::reassoc));
  }
  return results;
}

Value baton::countLoopTasks(OpBuilder &builder, linalg::LinalgOp op) {
  std::optional<unsigned> loop = LoopPlan(op).taskLoop;
  return getValueOrCreateConstantIndexOp(
      builder, op.getLoc(),
      loop ? op.createLoopRanges(builder, op.getLoc())[*loop].size
           : builder.getIndexAttr(1));
}

void baton::buildLoopKernel(OpBuilder &builder, linalg::LinalgOp op,
                            Value begin, Value end) {
  LoopBuilder(builder, op, begin, end).build(0, {});
}
