// Adds up long sums in blocks, so that their error hardly grows with length.

#include "BlockedSum.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

/// So many blocks' sums are added up, and then so many of those.
constexpr int64_t kFanIn = 64;
/// A `?` is cut as a loop of this length would be.
constexpr int64_t kAssumedLength = int64_t{1} << 25;

static bool addsMore(linalg::LinalgOp op, ArrayRef<Operation *> combiners,
                     ArrayRef<unsigned> reductions, int64_t terms) {
  if (combiners.empty() ||
      !llvm::all_of(combiners, llvm::IsaPred<arith::AddFOp>))
    return false;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  uint64_t count = 1;
  for (unsigned loop : reductions)
    count = llvm::SaturatingMultiply<uint64_t>(count, ranges[loop]);
  // A `?` counts as a huge number.
  return std::cmp_greater(count, terms);
}

bool BlockedSum::isLong(linalg::LinalgOp op, ArrayRef<unsigned> reductions,
                        int64_t terms) {
  return !outputsVaryWith(op, reductions) &&
         addsMore(op, findCombiners(op), reductions, terms);
}

bool BlockedSum::isLong(KernelBody &body, ArrayRef<unsigned> reductions,
                        int64_t terms) {
  return body.isFindingTotal()
             ? addsMore(body.op, body.getCombiners(), reductions, terms)
             : isLong(body.op, reductions, terms);
}

void BlockedSum::addLoop(Value begin, Value end, int64_t step,
                         std::function<void(Value)> enter) {
  loops.push_back({begin, end, step, std::move(enter)});
}

void BlockedSum::setLanes(Value count, int64_t most,
                          std::function<void(Value)> enter) {
  lanes = count;
  mostLanes = most;
  enterLane = std::move(enter);
}

Value BlockedSum::index(int64_t n) {
  return arith::ConstantIndexOp::create(body.b, n);
}

void BlockedSum::planLevels() {
  int64_t room = block;
  for (size_t i = loops.size(); i-- > 0;) {
    std::optional<int64_t> end = getConstantIntValue(loops[i].end);
    int64_t length =
        llvm::divideCeilSigned(end.value_or(kAssumedLength), loops[i].step);
    // What does not fit beside the inner loops' terms starts a new level.
    int64_t iterations = 1;
    for (; iterations * room < length; room = kFanIn) {
      iterations *= room;
      levels.insert(levels.begin(), {i, iterations});
    }
    room /= std::max<int64_t>(llvm::divideCeilSigned(length, iterations), 1);
  }
}

void BlockedSum::forEachLane(function_ref<void(Value)> visit) {
  if (!lanes)
    return visit(index(0));
  auto loop = scf::ForOp::create(body.b, index(0), lanes, index(1));
  OpBuilder::InsertionGuard guard(body.b);
  body.b.setInsertionPointToStart(loop.getBody());
  enterLane(loop.getInductionVar());
  visit(loop.getInductionVar());
}

SmallVector<Value> BlockedSum::load(const Sums &sums, Value lane) {
  return llvm::map_to_vector(sums, [&](Value sum) -> Value {
    return memref::LoadOp::create(body.b, sum, lane);
  });
}

void BlockedSum::store(ValueRange values, const Sums &sums, Value lane) {
  for (auto [value, sum] : llvm::zip(values, sums))
    memref::StoreOp::create(body.b, value, sum, lane);
}

BlockedSum::Sums BlockedSum::startSums() {
  auto entry = OpBuilder::atBlockBegin(
      &body.op->getParentOfType<func::FuncOp>().front());
  Sums sums;
  SmallVector<Value> zeros;
  for (Type type : body.getOutputTypes()) {
    sums.push_back(memref::AllocaOp::create(entry, body.op.getLoc(),
                                            MemRefType::get(mostLanes, type)));
    zeros.push_back(
        arith::ConstantOp::create(body.b, entry.getFloatAttr(type, -0.0)));
  }
  forEachLane([&](Value lane) { store(zeros, sums, lane); });
  return sums;
}

void BlockedSum::addTerms(const Sums &sums, size_t depth) {
  ImplicitLocOpBuilder &b = body.b;
  if (depth == loops.size())
    return forEachLane([&](Value lane) {
      SmallVector<Value> next = body.compute(load(sums, lane));
      // A sum can be vectorised only if its terms may be added in any order.
      for (Value sum : next)
        sum.getDefiningOp<arith::AddFOp>().setFastmath(
            arith::FastMathFlags::reassoc);
      store(next, sums, lane);
    });
  const Loop &loop = loops[depth];
  auto made = scf::ForOp::create(b, loop.begin, loop.end, index(loop.step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(made.getBody());
  loop.enter(made.getInductionVar());
  addTerms(sums, depth + 1);
}

BlockedSum::Sums BlockedSum::buildLevel(size_t depth) {
  ImplicitLocOpBuilder &b = body.b;
  Sums sums = startSums();
  size_t first = depth == 0 ? 0 : levels[depth - 1].loop;
  if (depth == levels.size()) {
    addTerms(sums, first);
    return sums;
  }
  OpBuilder::InsertionGuard guard(b);
  auto [cut, iterations] = levels[depth];
  Loop whole = loops[cut];
  Value stride;
  for (size_t i = first; i <= cut; ++i) {
    stride = index(loops[i].step * (i == cut ? iterations : 1));
    auto made = scf::ForOp::create(b, loops[i].begin, loops[i].end, stride);
    b.setInsertionPointToStart(made.getBody());
    i == cut ? void(loops[i].begin = made.getInductionVar())
             : loops[i].enter(made.getInductionVar());
  }
  loops[cut].end = arith::MinSIOp::create(
      b, arith::AddIOp::create(b, loops[cut].begin, stride), whole.end);
  Sums parts = buildLevel(depth + 1);
  forEachLane([&](Value lane) {
    SmallVector<Value> next = load(sums, lane);
    for (auto [sum, part] : llvm::zip(next, load(parts, lane)))
      sum = arith::AddFOp::create(b, sum, part);
    store(next, sums, lane);
  });
  return sums;
}

void BlockedSum::build(function_ref<void(ValueRange)> finish) {
  planLevels();
  Sums sums = buildLevel(0);
  forEachLane([&](Value lane) { finish(load(sums, lane)); });
}
