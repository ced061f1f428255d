// Rounds a few rows of lhs to 16-bit integers, and multiplies by those.

#include "RoundedRows.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::baton;

using Values = SmallVector<Value>;

constexpr int64_t kGroup = 32, kPerWord = 8, kPairsPerWord = 4;
/// The rows are on the stack.
constexpr int64_t kMostDepth = 1 << 16;
constexpr double kLargest = 32767;

bool RoundedRows::suit(const GemmPlan &plan, const HostTarget &target) {
  EncodingAttr encoding = plan.encoding;
  return encoding && encoding.getApproximate() && !encoding.getRounded() &&
         !encoding.getIndexed() && encoding.getLevel().isInteger(4) &&
         encoding.getGroup() == kGroup && plan.depth <= kMostDepth &&
         plan.rows <= kFewRows && target.hasIntegerPairs();
}

RoundedRows::RoundedRows(KernelBuilder &b, const GemmPlan &plan)
    : b(b), plan(plan),
      pairs(b.allocate(kFewRows * plan.depth / 2, b.getI32Type())),
      units(b.allocate(kFewRows * plan.depth / kGroup, b.getF32Type())),
      totals(b.allocate(kFewRows * plan.depth / kGroup, b.getF32Type())) {}

Value RoundedRows::findGroup(Value row, Value step) {
  return b.add(b.mul(row, plan.depth / kGroup), b.div(step, kGroup));
}

void RoundedRows::fill(LhsReader &lhs, const GemmSlice &slice) {
  SmallVector<int64_t> order;
  for (int64_t i : llvm::seq(kGroup))
    order.push_back(i - i % kPerWord + i % kPerWord / 2 +
                    i % 2 * kPairsPerWord);
  b.loop(slice.rows, [&](Value row) {
    Value start = lhs.findRow(slice, row);
    b.loop(0, plan.depth, kGroup, {}, [&](Value step) {
      Value x = b.loadVector(lhs.getElements(), b.add(start, step), kGroup);
      auto reduce = [&](vector::CombiningKind kind, Value terms) -> Value {
        return vector::ReductionOp::create(b, kind, terms,
                                           arith::FastMathFlags::reassoc);
      };
      // Sizes order as their bits do, with NaN last.
      Value most = reduce(
          vector::CombiningKind::MAXSI,
          arith::BitcastOp::create(b, VectorType::get(kGroup, b.getI32Type()),
                                   math::AbsFOp::create(b, x)));
      most = arith::BitcastOp::create(b, b.getF32Type(), most);
      Value group = findGroup(row, step);
      b.store(
          arith::DivFOp::create(b, most, buildConstantLike(b, most, kLargest)),
          units, group);
      b.store(reduce(vector::CombiningKind::ADD, x), totals, group);
      Value share = arith::DivFOp::create(b, x, b.splat(most, kGroup));
      share = arith::SelectOp::create(
          b, arith::CmpFOp::create(b, arith::CmpFPredicate::ORD, share, share),
          share, buildConstantLike(b, x, 0));
      Value whole = math::RoundEvenOp::create(
          b,
          arith::MulFOp::create(b, share, buildConstantLike(b, x, kLargest)));
      whole = arith::FPToSIOp::create(
          b, VectorType::get(kGroup, b.getI16Type()), whole);
      whole = vector::BitCastOp::create(
          b, VectorType::get(kGroup / 2, b.getI32Type()),
          vector::ShuffleOp::create(b, whole, whole, order));
      b.store(whole, pairs, b.mul(group, kGroup / 2));
    });
  });
}

Values RoundedRows::sum(PanelReader &rhs, const Tile &tile, int64_t height) {
  const GemmSlice &slice = tile.slice;
  int64_t count = height * plan.vectors;
  Values sums(count, b.zeros(plan.sumType, plan.lanes));
  b.loop(0, slice.depth, kGroup, sums, [&](Value step) {
    Values groups, parts(count, b.zeros(b.getI32Type(), plan.lanes));
    for (int64_t i : llvm::seq(height))
      groups.push_back(
          findGroup(b.add(tile.row, i), b.add(slice.firstStep, step)));
    rhs.prefetch(slice, tile.row, height, step, kGroup);
    b.loop(0, kGroup / kPerWord, 1, parts, [&](Value word) {
      Value line = b.add(b.div(step, kPerWord), word);
      for (int64_t pair : llvm::seq(kPairsPerWord))
        for (int64_t vector : llvm::seq(plan.vectors)) {
          Value levels = rhs.loadWords(slice, line, vector);
          levels = b.createOrFold<arith::ShRUIOp>(
              levels,
              buildConstantLike(b, levels, 4.0 * static_cast<double>(pair)));
          levels = arith::AndIOp::create(b, levels,
                                         buildConstantLike(b, levels, 0xf000f));
          for (auto [i, group] : llvm::enumerate(groups)) {
            Value at =
                b.add(b.mul(group, kGroup / 2), b.mul(word, kPairsPerWord));
            Value &part = parts[i * plan.vectors + vector];
            part =
                b.addPairs(b.splat(b.load(pairs, b.add(at, pair)), plan.lanes),
                           levels, part);
          }
        }
    });
    SmallVector<Scaling> scalings = rhs.loadScalings(slice, step);
    for (int64_t i : llvm::seq(count)) {
      auto get = [&](Value buffer) {
        return b.splat(b.load(buffer, groups[i / plan.vectors]), plan.lanes);
      };
      const Scaling &scaling = scalings[i % plan.vectors];
      Value part = arith::SIToFPOp::create(b, sums[i].getType(), parts[i]);
      part = arith::MulFOp::create(b, part, get(units));
      sums[i] = b.multiplyAdd(part, scaling.scale, sums[i]);
      if (scaling.offset)
        sums[i] = b.multiplyAdd(get(totals), scaling.offset, sums[i]);
    }
  });
  return sums;
}
