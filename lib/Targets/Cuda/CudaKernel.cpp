// Generates what one GPU thread does for a linalg op.
//
// Each point of the output belongs to a team: one thread, or for a long
// reduction a warp or a block. Neighbouring threads touch neighbouring memory.

#include "CudaKernel.h"
#include "BlockedSum.h"
#include "baton/runtime/abi.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kWarp = 32;
constexpr int64_t kBlock = BATON_CUDA_BLOCK_THREADS;
constexpr int64_t kSharedAddressSpace = 3;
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

namespace {
class ThreadBuilder {
public:
  ThreadBuilder(OpBuilder &builder, linalg::LinalgOp op)
      : b(op.getLoc(), builder), plan(op), body(b, op) {
    for (Range range : op.createLoopRanges(b, b.getLoc()))
      sizes.push_back(
          getValueOrCreateConstantIndexOp(b, b.getLoc(), range.size));
    // Patches cover whole sectors of the output.
    if (plan.transposes) {
      Value &columns = sizes[plan.independent.back()];
      trueColumns = columns;
      columns = div(add(columns, index(kSector - 1)), index(kSector));
    }
  }

  Value countThreads() {
    return mul(product(plan.independent),
               index(plan.transposes ? kSector : plan.team));
  }
  void build(SymbolTable &kernels);

private:
  void buildTransposed(Value thread);
  SmallVector<Value> buildSerial(ArrayRef<unsigned> loops, ValueRange outputs);
  SmallVector<Value> buildShare(Value member);
  SmallVector<Value> buildTotals(Value member, SymbolTable &kernels);
  void buildTeam(Value member, SymbolTable &kernels);
  void buildRow(Value member, SymbolTable &kernels);
  Value combine(Operation *combiner, Value x, Value y);
  Value reduceLanes(Operation *combiner, Value value, int64_t lanes);
  Value reduceWarps(Operation *combiner, Value value, Value member,
                    SymbolTable &kernels);
  Value toBits(Value value, unsigned width);
  Value fromBits(Value bits, Type type);
  void setCounters(ArrayRef<unsigned> loops, Value position);
  void enterIf(arith::CmpIPredicate predicate, Value x, Value y);

  Value index(int64_t n) { return arith::ConstantIndexOp::create(b, n); }
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value mul(Value x, Value y) { return b.createOrFold<arith::MulIOp>(x, y); }
  Value div(Value x, Value y) { return b.createOrFold<arith::DivUIOp>(x, y); }
  Value rem(Value x, Value y) { return b.createOrFold<arith::RemUIOp>(x, y); }
  Value product(ArrayRef<unsigned> loops) {
    Value result = index(1);
    for (unsigned loop : loops)
      result = mul(result, sizes[loop]);
    return result;
  }

  ImplicitLocOpBuilder b;
  ThreadPlan plan;
  KernelBody body;
  SmallVector<Value> sizes;
  Value trueColumns;
};
} // namespace

void ThreadBuilder::enterIf(arith::CmpIPredicate predicate, Value x, Value y) {
  b.setInsertionPointToStart(
      scf::IfOp::create(b, arith::CmpIOp::create(b, predicate, x, y),
                        /*withElseRegion=*/false)
          .thenBlock());
}

void ThreadBuilder::setCounters(ArrayRef<unsigned> loops, Value position) {
  for (unsigned loop : llvm::reverse(loops)) {
    bool outermost = loop == loops.front();
    body.counters[loop] = outermost ? position : rem(position, sizes[loop]);
    if (!outermost)
      position = div(position, sizes[loop]);
  }
}

void ThreadBuilder::build(SymbolTable &kernels) {
  llvm::fill(body.counters, index(0));
  Value thread =
      add(mul(gpu::BlockIdOp::create(b, gpu::Dimension::x), index(kBlock)),
          gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  enterIf(arith::CmpIPredicate::ult, thread, countThreads());
  if (plan.transposes)
    return buildTransposed(thread);
  setCounters(plan.independent, div(thread, index(plan.team)));
  if (plan.isRowKernel)
    return buildRow(rem(thread, index(plan.team)), kernels);
  if (plan.team > 1)
    return buildTeam(rem(thread, index(plan.team)), kernels);
  if (BlockedSum::isLong(body.op, plan.reductions, kSumBlock)) {
    BlockedSum sum(body, kSumBlock);
    for (unsigned loop : plan.reductions)
      sum.addLoop(index(0), sizes[loop], 1, [this, loop](Value counter) {
        body.counters[loop] = counter;
      });
    return sum.build([&](ValueRange totals) { body.addToOutputs(totals); });
  }
  if (outputsVaryWith(body.op, plan.reductions))
    buildSerial(plan.reductions, {});
  else
    body.storeOutputs(buildSerial(plan.reductions, body.loadOutputs()));
}

void ThreadBuilder::buildTransposed(Value thread) {
  SmallVector<unsigned> loops = plan.independent;
  std::swap(loops.back(), loops[loops.size() - 2]);
  setCounters(loops, div(thread, index(kSector)));
  Value &column = body.counters[plan.independent.back()];
  column = add(mul(column, index(kSector)), rem(thread, index(kSector)));
  enterIf(arith::CmpIPredicate::ult, column, trueColumns);
  body.storeOutputs(body.compute(body.loadOutputs()));
}

/// Carries `outputs` through the loops; without any, they stay in memory.
SmallVector<Value> ThreadBuilder::buildSerial(ArrayRef<unsigned> loops,
                                              ValueRange outputs) {
  if (loops.empty() && !outputs.empty())
    return body.compute(outputs);
  if (loops.empty()) {
    body.storeOutputs(body.compute(body.loadOutputs()));
    return {};
  }
  return scf::ForOp::create(
             b, index(0), sizes[loops[0]], index(1), outputs,
             [&](OpBuilder &, Location, Value counter, ValueRange carried) {
               body.counters[loops[0]] = counter;
               scf::YieldOp::create(b,
                                    buildSerial(loops.drop_front(), carried));
             })
      .getResults();
}

/// Combines every `team`-th term, from the `member`-th.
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
  return scf::ForOp::create(
             b, member, terms, index(plan.team), totals,
             [&](OpBuilder &, Location, Value term, ValueRange carried) {
               setCounters(plan.reductions, term);
               scf::YieldOp::create(b, body.compute(carried));
             })
      .getResults();
}

/// Every member gets the whole team's.
SmallVector<Value> ThreadBuilder::buildTotals(Value member,
                                              SymbolTable &kernels) {
  SmallVector<Value> totals = buildShare(member);
  for (auto [combiner, total] : llvm::zip(body.getCombiners(), totals)) {
    total = reduceLanes(combiner, total, std::min(plan.team, kWarp));
    if (plan.team == kBlock)
      total = reduceWarps(combiner, total, member, kernels);
  }
  return totals;
}

void ThreadBuilder::buildRow(Value member, SymbolTable &kernels) {
  body.findRowTotals([&] { return buildTotals(member, kernels)[0]; });
  Value terms = product(plan.reductions);
  auto loop = scf::ForOp::create(b, member, terms, index(plan.team));
  b.setInsertionPointToStart(loop.getBody());
  setCounters(plan.reductions, loop.getInductionVar());
  body.storeOutputs(body.compute(body.loadOutputs()));
}

void ThreadBuilder::buildTeam(Value member, SymbolTable &kernels) {
  SmallVector<Value> totals = buildTotals(member, kernels);
  enterIf(arith::CmpIPredicate::eq, member, index(0));
  for (auto [combiner, total, initial] :
       llvm::zip(body.getCombiners(), totals, body.loadOutputs()))
    total = combine(combiner, initial, total);
  body.storeOutputs(totals);
}

Value ThreadBuilder::combine(Operation *combiner, Value x, Value y) {
  Operation *copy = b.clone(*combiner);
  copy->setOperands({x, y});
  return copy->getResult(0);
}

Value ThreadBuilder::toBits(Value value, unsigned width) {
  Type own = b.getIntegerType(value.getType().getIntOrFloatBitWidth());
  return convertScalarToDtype(b, b.getLoc(),
                              b.createOrFold<arith::BitcastOp>(own, value),
                              b.getIntegerType(width), /*isUnsignedCast=*/true);
}

Value ThreadBuilder::fromBits(Value bits, Type type) {
  return b.createOrFold<arith::BitcastOp>(
      type, toBits(bits, type.getIntOrFloatBitWidth()));
}

/// Gives each group of `lanes` lanes its total, in registers.
Value ThreadBuilder::reduceLanes(Operation *combiner, Value value,
                                 int64_t lanes) {
  unsigned width = value.getType().getIntOrFloatBitWidth() > 32 ? 64 : 32;
  for (int32_t distance = 1; distance < lanes; distance *= 2) {
    Value other = gpu::ShuffleOp::create(b, toBits(value, width), distance,
                                         static_cast<int32_t>(kWarp),
                                         gpu::ShuffleMode::XOR)
                      .getShuffleResult();
    value = combine(combiner, value, fromBits(other, value.getType()));
  }
  return value;
}

Value ThreadBuilder::reduceWarps(Operation *combiner, Value value, Value member,
                                 SymbolTable &kernels) {
  constexpr int64_t kWarps = kBlock / kWarp;
  constexpr StringLiteral kName = "warp_totals";
  auto type = MemRefType::get(kWarps, b.getI64Type(), AffineMap(),
                              b.getI64IntegerAttr(kSharedAddressSpace));
  if (OpBuilder detached(b.getContext()); !kernels.lookup(kName))
    kernels.insert(memref::GlobalOp::create(
        detached, b.getLoc(), kName, b.getStringAttr("private"), type,
        b.getUnitAttr(), /*constant=*/false, /*alignment=*/IntegerAttr()));
  Value shared = memref::GetGlobalOp::create(b, type, kName);
  {
    OpBuilder::InsertionGuard guard(b);
    enterIf(arith::CmpIPredicate::eq, rem(member, index(kWarp)), index(0));
    memref::StoreOp::create(b, toBits(value, 64), shared,
                            div(member, index(kWarp)));
  }
  gpu::BarrierOp::create(b);
  Value bits = memref::LoadOp::create(b, shared, rem(member, index(kWarps)));
  // The next output's totals go to the same place.
  gpu::BarrierOp::create(b);
  return reduceLanes(combiner, fromBits(bits, value.getType()), kWarps);
}

Value baton::countCudaThreads(OpBuilder &builder, linalg::LinalgOp op) {
  return ThreadBuilder(builder, op).countThreads();
}

void baton::buildCudaKernel(OpBuilder &builder, linalg::LinalgOp op,
                            SymbolTable &kernels) {
  ThreadBuilder(builder, op).build(kernels);
}
