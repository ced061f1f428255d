// Generates the register-tiled loops of a GEMM.
//
// A task is one panel of columns for one block of rows. A tile of the result
// stays in registers while the panel streams past it, and lhs is read where it
// lies, one broadcast element at a time. So with packed weights a GEMM copies
// nothing, which is what makes short ones fast.

#include "GemmKernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::baton;

/// So much of a panel is swept by all the rows of a block, from the L2 cache.
constexpr int64_t kPanelSliceBytes = 192 << 10;
constexpr int64_t kTilesPerRowBlock = 64;
constexpr int64_t kCacheLineBytes = 64;
/// Steps of the sum that share a loop's counting and its prefetches.
constexpr int64_t kUnroll = 4;
constexpr int64_t kNarrowColumns = 64;

static int64_t getBytes(Type type) { return type.getIntOrFloatBitWidth() / 8; }

namespace {
class GemmBuilder {
public:
  GemmBuilder(OpBuilder &builder, GemmOp op, const HostTarget &target);

  Value countTasks() { return mul(mul(batches, rowBlocks), panels); }
  void build(Value begin, Value end);

private:
  /// One slice of the sum, for one task.
  struct Slice {
    Value batch, firstRow, endRow, firstColumn, columns, firstK, depth;
    /// Where its depth x width elements of rhs are, contiguously.
    Value panel, panelOffset;
    /// How far to move on through the next slice at each step of this one.
    Value prefetchStride;
  };

  void buildSlice(Slice slice, Value panelIndex);
  void copyPanel(const Slice &slice);
  void prefetch(Value buffer, ValueRange at, int locality);
  void prefetchAhead(const Slice &slice, Value row, int64_t height, Value k);
  void buildStep(const Slice &slice, Value row, Value k,
                 MutableArrayRef<Value> sums);
  void buildTile(const Slice &slice, Value row, int64_t height);
  void storeTile(const Slice &slice, Value row, ValueRange sums, bool masked,
                 bool accumulate);
  SmallVector<int64_t> getTileHeights() const;
  Value getMask(const Slice &slice, int64_t vector);
  Value getBatchIndex(Value operand, Value batch);

  Value index(int64_t n) { return arith::ConstantIndexOp::create(b, n); }
  Value add(Value x, Value y) { return b.createOrFold<arith::AddIOp>(x, y); }
  Value sub(Value x, Value y) { return b.createOrFold<arith::SubIOp>(x, y); }
  Value mul(Value x, Value y) { return b.createOrFold<arith::MulIOp>(x, y); }
  Value div(Value x, Value y) { return b.createOrFold<arith::DivUIOp>(x, y); }
  Value rem(Value x, Value y) { return b.createOrFold<arith::RemUIOp>(x, y); }
  Value min(Value x, Value y) { return b.createOrFold<arith::MinSIOp>(x, y); }
  Value ceilDiv(Value x, int64_t y) {
    return div(add(x, index(y - 1)), index(y));
  }
  Value zeros(VectorType type) {
    return arith::ConstantOp::create(b, b.getZeroAttr(type));
  }
  void loop(Value begin, Value end, int64_t step,
            function_ref<void(Value)> body);
  void branch(Value condition, function_ref<void(bool)> body);

  ImplicitLocOpBuilder b;
  GemmOp op;
  Type elementType;
  VectorType sumType;
  VectorType panelType;
  int64_t lanes, width, tileRows, blockRows, sliceDepth;
  Value batches, rows, columns, depth, rowBlocks, panels;
  Value panelStorage;
};
} // namespace

GemmBuilder::GemmBuilder(OpBuilder &builder, GemmOp op,
                         const HostTarget &target)
    : b(op.getLoc(), builder), op(op),
      elementType(op.getOut().getType().getElementType()),
      lanes(target.getVectorBytes() / getBytes(elementType)) {
  ShapedType rhs = op.getRhs().getType();
  ShapedType out = op.getOut().getType();
  sumType = VectorType::get(lanes, elementType);
  panelType = VectorType::get(lanes, rhs.getElementType());
  width = op.isPacked()
              ? rhs.getDimSize(3)
              : target.choosePanelWidth(elementType, out.getDimSize(2));
  tileRows = target.getTileRows(width / lanes);
  // Eight rows run better as four and four than as six and two.
  if (!out.isDynamicDim(1))
    tileRows = llvm::divideCeilSigned(
        out.getDimSize(1), llvm::divideCeilSigned(out.getDimSize(1), tileRows));
  blockRows = tileRows * kTilesPerRowBlock;
  sliceDepth = kPanelSliceBytes / (width * getBytes(elementType));
  if (int64_t k = op.getLhs().getType().getDimSize(2); ShapedType::isStatic(k))
    sliceDepth = std::min<int64_t>(
        k, llvm::alignTo(
               llvm::divideCeilSigned(k, llvm::divideCeilSigned(k, sliceDepth)),
               kUnroll));

  batches = b.createOrFold<memref::DimOp>(op.getOut(), 0);
  rows = b.createOrFold<memref::DimOp>(op.getOut(), 1);
  columns = b.createOrFold<memref::DimOp>(op.getOut(), 2);
  depth = b.createOrFold<memref::DimOp>(op.getLhs(), 2);
  rowBlocks = ceilDiv(rows, blockRows);
  panels = ceilDiv(columns, width);
}

void GemmBuilder::loop(Value begin, Value end, int64_t step,
                       function_ref<void(Value)> body) {
  auto made = scf::ForOp::create(b, begin, end, index(step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(made.getBody());
  body(made.getInductionVar());
}

void GemmBuilder::branch(Value condition, function_ref<void(bool)> body) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return body(*known != 0);
  auto made = scf::IfOp::create(b, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  for (bool taken : {true, false}) {
    b.setInsertionPointToStart(taken ? made.thenBlock() : made.elseBlock());
    body(taken);
  }
}

Value GemmBuilder::getBatchIndex(Value operand, Value batch) {
  return cast<ShapedType>(operand.getType()).getDimSize(0) == 1 ? index(0)
                                                                : batch;
}

Value GemmBuilder::getMask(const Slice &slice, int64_t vector) {
  auto first = static_cast<int32_t>(vector * lanes);
  Value positions = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(
             llvm::seq(first, first + static_cast<int32_t>(lanes)))));
  Value limit = vector::BroadcastOp::create(
      b, positions.getType(),
      arith::IndexCastOp::create(b, b.getI32Type(), slice.columns));
  return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, positions, limit);
}

/// Descending heights that add up to any number of rows that can occur.
SmallVector<int64_t> GemmBuilder::getTileHeights() const {
  SmallVector<int64_t> heights = {tileRows};
  int64_t known = GemmOp(op).getOut().getType().getDimSize(1);
  if (ShapedType::isDynamic(known)) {
    for (auto height =
             static_cast<int64_t>(llvm::bit_floor<uint64_t>(tileRows - 1));
         height > 0; height /= 2)
      heights.push_back(height);
  } else if (known % tileRows != 0) {
    heights.push_back(known % tileRows);
  }
  return heights;
}

void GemmBuilder::build(Value begin, Value end) {
  auto rhs = cast<MemRefType>(op.getRhs().getType());
  if (op.isPacked()) {
    Value size = mul(mul(b.createOrFold<memref::DimOp>(op.getRhs(), 0), panels),
                     mul(depth, index(width)));
    panelStorage = memref::ReinterpretCastOp::create(
        b, MemRefType::get(ShapedType::kDynamic, rhs.getElementType()),
        op.getRhs(), b.getIndexAttr(0), OpFoldResult(size),
        OpFoldResult(b.getIndexAttr(1)));
  } else {
    panelStorage = memref::AllocaOp::create(
        b, MemRefType::get(sliceDepth * width, rhs.getElementType()),
        b.getI64IntegerAttr(kCacheLineBytes));
  }

  loop(begin, end, 1, [&](Value task) {
    Slice slice;
    Value panelIndex = rem(task, panels);
    Value rowBlock = div(task, panels);
    slice.batch = div(rowBlock, rowBlocks);
    slice.firstRow = mul(rem(rowBlock, rowBlocks), index(blockRows));
    slice.endRow = min(add(slice.firstRow, index(blockRows)), rows);
    slice.firstColumn = mul(panelIndex, index(width));
    slice.columns = isZeroInteger(rem(columns, index(width)))
                        ? index(width)
                        : min(sub(columns, slice.firstColumn), index(width));
    // An empty sum still has to write its zeros.
    Value endK = b.createOrFold<arith::MaxSIOp>(depth, index(1));
    auto buildFrom = [&](Value firstK) {
      slice.firstK = firstK;
      slice.depth = min(sub(depth, firstK), index(sliceDepth));
      buildSlice(slice, panelIndex);
    };
    if (getConstantIntValue(depth) == sliceDepth)
      buildFrom(index(0));
    else
      loop(index(0), endK, sliceDepth, buildFrom);
  });
}

void GemmBuilder::buildSlice(Slice slice, Value panelIndex) {
  slice.panel = panelStorage;
  slice.panelOffset = index(0);
  if (op.isPacked()) {
    Value panel =
        add(mul(getBatchIndex(op.getRhs(), slice.batch), panels), panelIndex);
    slice.panelOffset = mul(add(mul(panel, depth), slice.firstK), index(width));
    Value tiles = ceilDiv(sub(slice.endRow, slice.firstRow), tileRows);
    slice.prefetchStride = div(add(index(width - 1), tiles), tiles);
  } else {
    copyPanel(slice);
  }
  Value row = slice.firstRow;
  for (int64_t height : getTileHeights()) {
    Value next = sub(slice.endRow, rem(sub(slice.endRow, row), index(height)));
    loop(row, next, height, [&](Value at) { buildTile(slice, at, height); });
    row = next;
  }
}

void GemmBuilder::copyPanel(const Slice &slice) {
  loop(index(0), slice.depth, 1, [&](Value k) {
    for (int64_t vector = 0; vector < width / lanes; ++vector) {
      Value loaded = vector::MaskedLoadOp::create(
          b, panelType, op.getRhs(),
          ValueRange{getBatchIndex(op.getRhs(), slice.batch),
                     add(slice.firstK, k),
                     add(slice.firstColumn, index(vector * lanes))},
          getMask(slice, vector), zeros(panelType));
      vector::StoreOp::create(b, loaded, slice.panel,
                              add(mul(k, index(width)), index(vector * lanes)));
    }
  });
}

void GemmBuilder::prefetch(Value buffer, ValueRange at, int locality) {
  memref::PrefetchOp::create(b, buffer, at, /*isWrite=*/false, locality,
                             /*isDataCache=*/true);
}

/// For the kUnroll steps from `k` on.
void GemmBuilder::prefetchAhead(const Slice &slice, Value row, int64_t height,
                                Value k) {
  int64_t lineElements = kCacheLineBytes / getBytes(elementType);
  // Weights come from main memory. Each tile fetches its share of the next
  // slice, so that the memory is never idle and never waited for.
  if (slice.prefetchStride) {
    Value tile = ceilDiv(sub(row, slice.firstRow), tileRows);
    Value base = add(
        slice.panelOffset,
        mul(slice.depth, add(index(width), mul(tile, slice.prefetchStride))));
    int64_t all = op.getOut().getType().getDimSize(1);
    int64_t tiles =
        ShapedType::isDynamic(all) ? 2 : llvm::divideCeilSigned(all, tileRows);
    int64_t lines = llvm::divideCeilSigned(
        kUnroll * llvm::divideCeilSigned(width, tiles), lineElements);
    for (int64_t line = 0; line < lines; ++line)
      prefetch(slice.panel,
               add(add(base, mul(k, slice.prefetchStride)),
                   index(line * lineElements)),
               2);
  }
  // A narrow product meets its rows so seldom that they come from memory too.
  // Each of the next tile's is fetched once for a cache line.
  int64_t known = op.getOut().getType().getDimSize(2);
  if (ShapedType::isDynamic(known) || known > kNarrowColumns ||
      height != tileRows)
    return;
  int64_t turns = std::max<int64_t>(lineElements / kUnroll, 1);
  Value turn = rem(div(k, index(kUnroll)), index(turns));
  for (int64_t first = 0; first < height; first += turns)
    prefetch(op.getLhs(),
             {getBatchIndex(op.getLhs(), slice.batch),
              add(add(row, index(height + first)), turn), add(slice.firstK, k)},
             2);
}

/// Adds the products of one row of the panel to `sums`.
void GemmBuilder::buildStep(const Slice &slice, Value row, Value k,
                            MutableArrayRef<Value> sums) {
  int64_t vectors = width / lanes;
  SmallVector<Value> panelRow;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    Value loaded =
        vector::LoadOp::create(b, panelType, slice.panel,
                               add(add(slice.panelOffset, mul(k, index(width))),
                                   index(vector * lanes)));
    panelRow.push_back(panelType == sumType
                           ? loaded
                           : arith::ExtFOp::create(b, sumType, loaded));
  }
  for (int64_t i = 0; i < std::ssize(sums) / vectors; ++i) {
    Value element = memref::LoadOp::create(
        b, op.getLhs(),
        ValueRange{getBatchIndex(op.getLhs(), slice.batch), add(row, index(i)),
                   add(slice.firstK, k)});
    Value factor = vector::BroadcastOp::create(b, sumType, element);
    for (int64_t vector = 0; vector < vectors; ++vector) {
      Value &total = sums[i * vectors + vector];
      if (elementType.isFloat())
        total = vector::FMAOp::create(b, factor, panelRow[vector], total);
      else
        total = add(total, mul(factor, panelRow[vector]));
    }
  }
}

void GemmBuilder::buildTile(const Slice &slice, Value row, int64_t height) {
  for (int64_t i = 0; i < height; ++i)
    for (int64_t column : {int64_t{0}, width - 1})
      prefetch(op.getOut(),
               {slice.batch, add(row, index(i)),
                add(slice.firstColumn, index(column))},
               3);
  SmallVector<Value> sums(height * width / lanes, zeros(sumType));
  auto sweep = [&](Value begin, Value end, int64_t steps) {
    auto made = scf::ForOp::create(b, begin, end, index(steps), sums);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(made.getBody());
    sums = llvm::to_vector_of<Value>(made.getRegionIterArgs());
    if (steps > 1)
      prefetchAhead(slice, row, height, made.getInductionVar());
    for (int64_t step = 0; step < steps; ++step)
      buildStep(slice, row, add(made.getInductionVar(), index(step)), sums);
    scf::YieldOp::create(b, sums);
    sums = made.getResults();
  };
  int64_t known = op.getLhs().getType().getDimSize(2);
  bool isWhole = ShapedType::isStatic(known) && known % kUnroll == 0;
  Value unrolled = isWhole ? slice.depth
                           : sub(slice.depth, rem(slice.depth, index(kUnroll)));
  sweep(index(0), unrolled, kUnroll);
  if (!isWhole)
    sweep(unrolled, slice.depth, 1);

  auto differs = [&](Value x, int64_t y) {
    return b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ne, x, index(y));
  };
  branch(differs(slice.columns, width), [&](bool masked) {
    branch(differs(slice.firstK, 0), [&](bool accumulate) {
      storeTile(slice, row, sums, masked, accumulate);
    });
  });
}

void GemmBuilder::storeTile(const Slice &slice, Value row, ValueRange sums,
                            bool masked, bool accumulate) {
  int64_t vectors = width / lanes;
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    Value value = sums[i];
    SmallVector<Value> at = {
        slice.batch, add(row, index(i / vectors)),
        add(slice.firstColumn, index(i % vectors * lanes))};
    Value mask = masked ? getMask(slice, i % vectors) : Value();
    if (accumulate) {
      Value before =
          masked ? Value(vector::MaskedLoadOp::create(b, sumType, op.getOut(),
                                                      at, mask, zeros(sumType)))
                 : vector::LoadOp::create(b, sumType, op.getOut(), at);
      value = elementType.isFloat() ? arith::AddFOp::create(b, before, value)
                                    : add(before, value);
    }
    if (masked)
      vector::MaskedStoreOp::create(b, op.getOut(), at, mask, value);
    else
      vector::StoreOp::create(b, value, op.getOut(), at);
  }
}

Value baton::countGemmTasks(OpBuilder &builder, GemmOp op,
                            const HostTarget &target) {
  return GemmBuilder(builder, op, target).countTasks();
}

void baton::buildGemmKernel(OpBuilder &builder, GemmOp op, Value begin,
                            Value end, const HostTarget &target) {
  GemmBuilder(builder, op, target).build(begin, end);
}
