// Generates what one GPU thread does for a linalg op.
//
// Each point of the output belongs to a team: one thread, or for a long
// reduction a warp or a block. Neighbouring threads touch neighbouring memory.

#include "BlockedSum.h"
#include "Kernels.h"
#include "Runs.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::baton;

/// The f32 elements of one memory sector.
constexpr int64_t kSector = 8;
constexpr double kMinTermsForWarp = 16;
constexpr double kMinTermsForBlock = 2048;
/// With fewer points, a thread for each would leave the GPU idle.
constexpr double kPointsToFillGpu = 4096;
constexpr double kAssumedDynamicSize = 64;
/// The terms that one thread adds in one block of a long sum.
constexpr int64_t kSumBlock = 256;

namespace {
struct ThreadPlan {
  explicit ThreadPlan(linalg::LinalgOp op);
  std::optional<unsigned> findRunLoop(linalg::LinalgOp op) const;

  /// The loops that teams share out, and those that each team runs.
  SmallVector<unsigned> independent;
  SmallVector<unsigned> reductions;
  /// Whether the reductions are a row, which a team goes over several times.
  bool isRowKernel = false;
  int64_t team = 1;
  /// Whether the input is contiguous along another loop than the output. Then
  /// those are the last two, and a warp covers a patch of both.
  bool transposes = false;
};
} // namespace

ThreadPlan::ThreadPlan(linalg::LinalgOp op)
    : independent(findIndependentLoops(op)) {
  SmallVector<unsigned> row = findRowLoops(op);
  isRowKernel = !row.empty();
  llvm::erase_if(independent,
                 [&](unsigned loop) { return llvm::is_contained(row, loop); });
  double points = 1;
  double terms = 1;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges())) {
    bool shared = llvm::is_contained(independent, loop);
    if (!shared && size != 1)
      reductions.push_back(loop);
    (shared ? points : terms) *= ShapedType::isDynamic(size)
                                     ? kAssumedDynamicSize
                                     : static_cast<double>(size);
  }
  OpOperand *input = findLargestInput(op);
  auto contiguous = dyn_cast_if_present<AffineDimExpr>(
      input ? getContiguousIndex(op, *input) : AffineExpr());
  auto *across = contiguous ? llvm::find(independent, contiguous.getPosition())
                            : independent.end();

  if (reductions.empty() && independent.end() - across > 1 &&
      op.getMatchingIndexingMap(input).isFunctionOfDim(independent.back())) {
    transposes = true;
    std::rotate(across, across + 1, independent.end() - 1);
  }
  bool alongRows = contiguous && across == independent.end();
  bool mayShare = !outputsVaryWith(op, reductions) &&
                  (alongRows || points < kPointsToFillGpu) &&
                  !findCombiners(op).empty();
  if (terms >= kMinTermsForWarp && (isRowKernel || mayShare))
    team = terms >= kMinTermsForBlock ? kBlock : kWarp;
}

/// The loop along which a thread takes runs of iterations.
std::optional<unsigned> ThreadPlan::findRunLoop(linalg::LinalgOp op) const {
  if (reductions.empty())
    return transposes || independent.empty()
               ? std::nullopt
               : std::optional(independent.back());
  double terms = 1;
  for (unsigned loop : reductions)
    terms *= std::max(static_cast<double>(op.getStaticLoopRanges()[loop]), 0.0);
  // A long sum is added in blocks, one term at a time.
  return team > 1 && terms > 0 && terms <= static_cast<double>(kSumBlock * team)
             ? std::optional(reductions.back())
             : std::nullopt;
}

namespace {
class ThreadBuilder {
public:
  ThreadBuilder(OpBuilder &builder, linalg::LinalgOp op, SymbolTable *kernels)
      : b(builder, op, kernels), plan(op), body(b, op),
        runs(b, body, plan.findRunLoop(op)) {
    for (Range range : op.createLoopRanges(b, b.getLoc()))
      sizes.push_back(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size));
    if (std::optional<unsigned> loop = plan.findRunLoop(op))
      sizes[*loop] = b.div(sizes[*loop], runs.getLength());
    // Patches cover whole sectors of the output.
    if (plan.transposes) {
      Value &columns = sizes[plan.independent.back()];
      trueColumns = columns;
      columns = b.ceilDiv(columns, kSector);
    }
  }

  Value countThreads() {
    return b.mul(product(plan.independent),
                 plan.transposes ? kSector : plan.team);
  }
  void build();

private:
  void buildTransposed(Value thread);
  void buildSerial(ArrayRef<unsigned> loops, SmallVector<Value> &outputs);
  void buildAlone();
  SmallVector<Value> buildShare(Value member);
  SmallVector<Value> buildTotals(Value member);
  void buildTeam(Value member);
  void buildRow(Value member);
  Value combine(Operation *combiner, Value x, Value y);
  void setCounters(ArrayRef<unsigned> loops, Value position);

  Value product(ArrayRef<unsigned> loops) {
    Value result = b.index(1);
    for (unsigned loop : loops)
      result = b.mul(result, sizes[loop]);
    return result;
  }

  BlockBuilder b;
  ThreadPlan plan;
  KernelBody body;
  Runs runs;
  SmallVector<Value> sizes;
  Value trueColumns;
};
} // namespace

void ThreadBuilder::setCounters(ArrayRef<unsigned> loops, Value position) {
  auto own =
      llvm::map_to_vector(loops, [&](unsigned loop) { return sizes[loop]; });
  for (auto [loop, counter] : llvm::zip(loops, b.split(position, own)))
    body.counters[loop] = counter;
}

void ThreadBuilder::build() {
  llvm::fill(body.counters, b.index(0));
  Value thread = b.add(b.mul(b.getBlockId(), kBlock), b.getThreadId());
  b.when(b.isBelow(thread, countThreads()), [&] {
    if (plan.transposes)
      return buildTransposed(thread);
    setCounters(plan.independent, b.div(thread, plan.team));
    if (plan.isRowKernel)
      buildRow(b.rem(thread, plan.team));
    else if (plan.team > 1)
      buildTeam(b.rem(thread, plan.team));
    else
      buildAlone();
  });
}

void ThreadBuilder::buildAlone() {
  if (plan.reductions.empty())
    return runs.computeAndStore();
  if (BlockedSum::isLong(body.op, plan.reductions, kSumBlock)) {
    BlockedSum sum(body, kSumBlock);
    for (unsigned loop : plan.reductions)
      sum.addLoop(b.index(0), sizes[loop], 1, [this, loop](Value counter) {
        body.counters[loop] = counter;
      });
    return sum.build([&](ValueRange totals) { body.addToOutputs(totals); });
  }
  SmallVector<Value> outputs;
  if (!outputsVaryWith(body.op, plan.reductions))
    outputs = body.loadOutputs();
  buildSerial(plan.reductions, outputs);
  if (!outputs.empty())
    body.storeOutputs(outputs);
}

void ThreadBuilder::buildTransposed(Value thread) {
  SmallVector<unsigned> loops = plan.independent;
  std::swap(loops.back(), loops[loops.size() - 2]);
  setCounters(loops, b.div(thread, kSector));
  Value &column = body.counters[plan.independent.back()];
  column = b.add(b.mul(column, kSector), b.rem(thread, kSector));
  b.when(b.isBelow(column, trueColumns), [&] { runs.computeAndStore(); });
}

/// Carries `outputs` through the loops; without any, they stay in memory.
void ThreadBuilder::buildSerial(ArrayRef<unsigned> loops,
                                SmallVector<Value> &outputs) {
  if (!loops.empty())
    b.loop(0, sizes[loops[0]], 1, outputs, [&](Value counter) {
      body.counters[loops[0]] = counter;
      buildSerial(loops.drop_front(), outputs);
    });
  else if (outputs.empty())
    runs.computeAndStore();
  else
    llvm::copy(body.compute(outputs), outputs.begin());
}

/// Combines every `team`-th run of terms, from the `member`-th.
SmallVector<Value> ThreadBuilder::buildShare(Value member) {
  SmallVector<Value> totals;
  Value terms = product(plan.reductions);
  if (BlockedSum::isLong(body, plan.reductions, kSumBlock * plan.team)) {
    BlockedSum sum(body, kSumBlock);
    sum.addLoop(member, terms, plan.team,
                [&](Value term) { setCounters(plan.reductions, term); });
    sum.build([&](ValueRange own) { totals = own; });
    return totals;
  }
  totals = body.getNeutralOutputs();
  b.loop(member, terms, plan.team, totals, [&](Value term) {
    setCounters(plan.reductions, term);
    llvm::copy(runs.accumulate(totals), totals.begin());
  });
  return totals;
}

/// Every member gets the whole team's.
SmallVector<Value> ThreadBuilder::buildTotals(Value member) {
  SmallVector<Value> totals = buildShare(member);
  for (auto [combiner, total] : llvm::zip(body.getCombiners(), totals)) {
    auto join = [&](Value x, Value y) { return combine(combiner, x, y); };
    total = plan.team == kBlock ? b.reduceBlock(total, join)
                                : b.reduceLanes(total, plan.team, join);
  }
  return totals;
}

void ThreadBuilder::buildRow(Value member) {
  body.findRowTotals([&] { return buildTotals(member)[0]; });
  b.loop(member, product(plan.reductions), plan.team, {}, [&](Value term) {
    setCounters(plan.reductions, term);
    runs.computeAndStore();
  });
}

void ThreadBuilder::buildTeam(Value member) {
  SmallVector<Value> totals = buildTotals(member);
  b.when(b.isEqual(member, 0), [&] {
    for (auto [combiner, total, initial] :
         llvm::zip(body.getCombiners(), totals, body.loadOutputs()))
      total = combine(combiner, initial, total);
    body.storeOutputs(totals);
  });
}

Value ThreadBuilder::combine(Operation *combiner, Value x, Value y) {
  Operation *copy = b.clone(*combiner);
  copy->setOperands({x, y});
  return copy->getResult(0);
}

Value cuda::countThreads(OpBuilder &builder, linalg::LinalgOp op) {
  return ThreadBuilder(builder, op, nullptr).countThreads();
}

void cuda::buildKernel(OpBuilder &builder, linalg::LinalgOp op,
                       SymbolTable &kernels) {
  ThreadBuilder(builder, op, &kernels).build();
}
