// Sums a tile in vector registers. Each element of lhs is broadcast from where
// it lies, so with packed weights a GEMM copies nothing.

#include "Tiles.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kNarrowColumns = 64;
/// Memory is faster when it is read at several places at once.
constexpr int64_t kStreams = 4;
/// Every group is a whole number of so many steps, and so is a word of 4 bits.
constexpr int64_t kGroupUnroll = 8;
/// With more sums, LLVM spills registers if it sees several steps of bytes at
/// once.
constexpr int64_t kMostUnrolledSums = 6;

using Values = SmallVector<Value>;

namespace {
class TileBuilder {
public:
  TileBuilder(KernelBuilder &b, const GemmPlan &plan, LhsReader &lhs,
              PanelReader &rhs, const Tile &tile, int64_t height)
      : b(b), plan(plan), lhs(lhs), rhs(rhs), tile(tile), slice(tile.slice),
        height(height),
        sums(height * plan.vectors, b.zeros(plan.sumType, plan.lanes)) {
    for (int64_t i : llvm::seq(height))
      rowStarts.push_back(lhs.findRow(slice, b.add(tile.row, i)));
  }

  Values build(bool isStaged);

private:
  Value isAlone(bool isStaged);
  void sweepRun(Value firstStep, Value length, bool isStaged);
  void sweepGroups();
  void sumLevels(Value firstStep, ArrayRef<Scaling> scalings);
  void addProducts(ValueRange weights, Value at, MutableArrayRef<Value> totals);
  void addPairs(ValueRange words, Value at);
  void prefetchRows(Value step, Value at);
  Values mapVectors(function_ref<Value(int64_t)> make) {
    return llvm::map_to_vector(llvm::seq(plan.vectors), make);
  }
  Values loadWords(Value step) {
    return mapVectors([&](int64_t vector) {
      return rhs.loadWords(slice, b.div(step, plan.perWord), vector);
    });
  }

  KernelBuilder &b;
  const GemmPlan &plan;
  LhsReader &lhs;
  PanelReader &rhs;
  const Tile &tile;
  const GemmSlice &slice;
  int64_t height;
  Values sums;
  Values rowStarts;
};
} // namespace

/// `at` is the place of the step in each row of lhs.
void TileBuilder::addProducts(ValueRange weights, Value at,
                              MutableArrayRef<Value> totals) {
  Value *total = totals.begin();
  for (Value start : rowStarts) {
    Value factor =
        b.splat(b.load(lhs.getElements(), b.add(start, at)), plan.lanes);
    for (Value each : weights) {
      *total = b.multiplyAdd(factor, each, *total);
      ++total;
    }
  }
}

void TileBuilder::addPairs(ValueRange words, Value at) {
  bool isFloat = plan.sumType.isFloat();
  auto toHalves = [&](Value pairs) -> Value {
    // The lowering keeps a bf16 as an integer, except in LLVM's own ops.
    if (isFloat)
      return LLVM::BitcastOp::create(
          b, VectorType::get(2 * plan.lanes, b.getBF16Type()), pairs);
    auto halves = [&](int64_t bits) {
      return VectorType::get(2 * plan.lanes, b.getIntegerType(bits));
    };
    int64_t bits = getElementTypeOrSelf(pairs).getIntOrFloatBitWidth() / 2;
    Value levels = vector::BitCastOp::create(b, halves(bits), pairs);
    return bits == 16 ? levels : arith::ExtSIOp::create(b, halves(16), levels);
  };
  Values weights = llvm::map_to_vector(words, toHalves);
  Value *total = sums.begin();
  for (Value start : rowStarts) {
    Value pair = vector::BitCastOp::create(
        b, VectorType::get(1, b.getI32Type()),
        b.loadVector(lhs.getElements(), b.add(start, at), 2));
    Value factor =
        toHalves(b.splat(vector::ExtractOp::create(b, pair, 0), plan.lanes));
    for (Value each : weights) {
      *total = isFloat
                   ? b.callIntrinsic("llvm.x86.avx512bf16.dpbf16ps.512",
                                     total->getType(), {*total, factor, each})
                   : b.addPairs(factor, each, *total);
      ++total;
    }
  }
}

/// A narrow product meets its rows so seldom that they come from memory too.
/// Each of the next tile's is fetched once for a cache line.
void TileBuilder::prefetchRows(Value step, Value at) {
  int64_t columns = plan.op.getOut().getType().getDimSize(2);
  if (ShapedType::isDynamic(columns) || columns > kNarrowColumns ||
      height != plan.tileRows || plan.op.getWindows() || slice.rowList ||
      plan.perWord > 1)
    return;
  int64_t turns =
      std::max<int64_t>(kCacheLineBytes / getBytes(plan.sumType) / kUnroll, 1);
  Value turn = b.rem(b.div(step, kUnroll), turns);
  for (int64_t first = 0; first < height; first += turns) {
    Value ahead = b.mul(b.add(turn, height + first), lhs.getRowStride());
    b.prefetch(lhs.getElements(), b.add(b.add(rowStarts[0], ahead), at), 2);
  }
}

/// Whether no other tile shares the slice, so that this one waits for memory.
/// Among rows of a `?` number, only a single one gets such code.
Value TileBuilder::isAlone(bool isStaged) {
  bool mayBe = !isStaged && plan.run == plan.depth;
  if (mayBe && ShapedType::isDynamic(plan.rows) && height == 1)
    return b.isEqual(slice.rows, 1);
  return arith::ConstantIntOp::create(b, mayBe && plan.rows == height, 1);
}

void TileBuilder::sweepRun(Value firstStep, Value length, bool isStaged) {
  Value start = lhs.findStep(b.add(slice.firstStep, firstStep));
  int64_t unit = isStaged ? 1 : plan.perWord;
  int64_t count = ShapedType::isStatic(plan.run) ? plan.run / unit : -1;
  int64_t unroll =
      plan.run != plan.depth && count < 2 * kUnroll ? count : kUnroll;
  auto addWord = [&](Value number) {
    Value inRun = b.mul(number, unit);
    Value step = b.add(firstStep, inRun), at = b.add(start, inRun);
    if (isStaged)
      return addProducts(mapVectors([&](int64_t vector) {
                           return rhs.loadStaged(step, vector);
                         }),
                         at, sums);
    Values words = mapVectors([&](int64_t vector) {
      return rhs.loadWords(slice, b.add(b.div(firstStep, unit), number),
                           vector);
    });
    if (plan.method == GemmPlan::Method::Pairs)
      return addPairs(words, at);
    for (int64_t position : llvm::seq(unit))
      addProducts(mapVectors([&](int64_t vector) {
                    return rhs.decodeLevels(words[vector], position);
                  }),
                  b.add(at, position), sums);
  };
  b.branch(isAlone(isStaged), sums, [&](bool alone) {
    Value words = b.div(length, unit);
    if (!alone)
      return b.sweep(words, unroll, count >= 0 && count % unroll == 0, sums,
                     addWord, [&](Value number) {
                       Value step = b.add(firstStep, b.mul(number, unit));
                       rhs.prefetch(slice, tile.row, height, step,
                                    unroll * unit);
                       prefetchRows(step, b.add(start, number));
                     });
    Value each = b.div(words, kStreams);
    b.loop(0, each, 1, sums, [&](Value number) {
      for (int64_t stream : llvm::seq(kStreams))
        addWord(b.add(number, b.mul(each, stream)));
    });
    b.loop(b.mul(each, kStreams), words, 1, sums, addWord);
  });
}

/// Sums the products with one group's bare levels, and scales those sums. The
/// offset is multiplied by the sum of the row's elements.
///
/// One row has too few sums to keep the multipliers busy, so its steps take
/// turns among several sets. A level of 4 bits is then left where it is in its
/// word, and its set is scaled down instead.
void TileBuilder::sumLevels(Value firstStep, ArrayRef<Scaling> scalings) {
  int64_t sets = height > 1 ? 1 : plan.vectors > 2 ? 2 : 4;
  int64_t count = height * plan.vectors;
  bool inNibbles = plan.encoding.getLevel().isInteger(4);
  Values parts(sets * count, b.zeros(plan.sumType, plan.lanes));
  if (scalings[0].offset)
    parts.append(height, b.zeros(plan.sumType, kGroupUnroll));
  auto rowSums = MutableArrayRef(parts).drop_front(sets * count);
  auto decode = [&](Value word, int64_t position) -> Value {
    if (!inNibbles)
      return rhs.decodeLevels(word, 0);
    auto constant = [&](int64_t n) {
      return buildConstantLike(b, word, static_cast<double>(n));
    };
    int64_t set = position % sets;
    word = b.createOrFold<arith::ShRUIOp>(word, constant(4 * (position - set)));
    return arith::SIToFPOp::create(
        b, parts[0].getType(),
        arith::AndIOp::create(b, word, constant(15 << 4 * set)));
  };
  b.loop(0, plan.encoding.getGroup(), kGroupUnroll, parts, [&](Value inGroup) {
    Value first = b.add(firstStep, inGroup);
    Value at = b.add(slice.firstStep, first);
    rhs.prefetch(slice, tile.row, height, first, kGroupUnroll);
    for (auto [total, start] : llvm::zip(rowSums, rowStarts))
      total = b.sum(total, b.loadVector(lhs.getElements(), b.add(start, at),
                                        kGroupUnroll));
    Values words;
    if (!inNibbles && count > kMostUnrolledSums)
      return b.loop(0, kGroupUnroll, 1, parts, [&](Value i) {
        words = loadWords(b.add(first, i));
        addProducts(mapVectors([&](int64_t vector) {
                      return decode(words[vector], 0);
                    }),
                    b.add(at, i), parts);
      });
    for (int64_t i : llvm::seq(kGroupUnroll)) {
      if (i % plan.perWord == 0)
        words = loadWords(b.add(first, i));
      addProducts(
          mapVectors([&](int64_t vector) { return decode(words[vector], i); }),
          b.add(at, i), MutableArrayRef(parts).slice(i % sets * count, count));
    }
  });
  for (Value &total : rowSums)
    total = b.splat(vector::ReductionOp::create(b, vector::CombiningKind::ADD,
                                                total,
                                                arith::FastMathFlags::reassoc),
                    plan.lanes);
  for (int64_t i : llvm::seq(count)) {
    Value part = parts[(sets - 1) * count + i];
    for (int64_t set = sets - 1; set-- > 0;)
      part = inNibbles
                 ? b.multiplyAdd(part, buildConstantLike(b, part, 1.0 / 16),
                                 parts[set * count + i])
                 : b.sum(part, parts[set * count + i]);
    const Scaling &scaling = scalings[i % plan.vectors];
    sums[i] = b.multiplyAdd(part, scaling.scale, sums[i]);
    if (scaling.offset)
      sums[i] =
          b.multiplyAdd(rowSums[i / plan.vectors], scaling.offset, sums[i]);
  }
}

void TileBuilder::sweepGroups() {
  if (plan.encoding.getRounded() || plan.encoding.getIndexed())
    return rhs.decode(slice, sums, [&](Value step, ValueRange weights) {
      addProducts(weights, b.add(slice.firstStep, step), sums);
    });
  b.loop(0, slice.depth, plan.encoding.getGroup(), sums, [&](Value firstStep) {
    sumLevels(firstStep, rhs.loadScalings(slice, firstStep));
  });
}

Values TileBuilder::build(bool isStaged) {
  if (plan.op.getScales() && !isStaged)
    sweepGroups();
  else if (plan.run == plan.depth)
    sweepRun(b.index(0), slice.depth, isStaged);
  else
    b.loop(0, slice.depth, plan.run, sums, [&](Value firstStep) {
      sweepRun(firstStep, b.index(plan.run), isStaged);
    });
  return sums;
}

Values baton::sumInRegisters(KernelBuilder &b, const GemmPlan &plan,
                             LhsReader &lhs, PanelReader &rhs, const Tile &tile,
                             int64_t height, bool isStaged) {
  return TileBuilder(b, plan, lhs, rhs, tile, height).build(isStaged);
}
