// How a GEMM is cut into the pieces that registers and caches hold.

#include "GemmPlan.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/TensorBuilder.h"

using namespace mlir;
using namespace mlir::baton;

/// With narrow vectors a slice stays in the L1 cache, and a small block of lhs
/// in the L2. A panel of wide ones is too large for that, and stays in the L2.
constexpr int64_t kNarrowSliceBytes = 32 << 10, kWideSliceBytes = 192 << 10;
constexpr int64_t kNarrowBlockRows = 96, kWideBlockRows = 192;
/// A larger weight comes from main memory for each block.
constexpr int64_t kCachedWeightBytes = 16 << 20, kMostBlockRows = 384;

/// The size of the equal parts, of about `most`, that `whole` is cut into.
static int64_t shareOut(int64_t whole, int64_t most, int64_t unit) {
  int64_t part =
      ShapedType::isDynamic(whole) || whole == 0
          ? most
          : llvm::divideCeilSigned(whole, llvm::divideCeilSigned(whole, most));
  return static_cast<int64_t>(llvm::alignTo(part, unit));
}

GemmPlan::GemmPlan(GemmOp op, const HostTarget &target)
    : op(op), sumType(op.getSumType()), encoding(op.getEncodingAttr()),
      rows(op.getRouted() ? ShapedType::kDynamic
                          : op.getOut().getType().getDimSize(1)),
      depth(op.getDepth()),
      run(op.getWindows() ? op.getWindowsAttr().getRun() : depth),
      lanes(target.getVectorBytes() / getBytes(sumType)),
      width(op.isPacked() ? op.getRhs().getType().getDimSize(3)
                          : target.choosePanelWidth(
                                sumType, op.getOut().getType().getDimSize(2))),
      vectors(llvm::divideCeilSigned(width, lanes)),
      perWord(encoding ? encoding.getPerWord() : 1) {
  Type lhs = op.getFactorType();
  if (lhs != sumType)
    method = lhs.isBF16() && target.hasAmx() ? Method::Amx : Method::Pairs;
  // Eight rows run better as four and four than as six and two.
  tileRows = method == Method::Amx
                 ? HostTarget::kAmxBlock
                 : shareOut(rows, target.getTileRows(vectors), 1);
  bool isWide = target.getVectorBytes() == 64 || method == Method::Amx;
  blockRows = isWide ? kWideBlockRows : kNarrowBlockRows;
  // Each block reads and decodes the weights anew, which then counts for more.
  if (method != Method::Fma || needsDecoding() || !op.isPacked())
    blockRows *= 2;
  ShapedType rhs = op.getRhs().getType();
  bool isLarge =
      rhs.hasStaticShape() && getStaticBytes(rhs) > kCachedWeightBytes;
  blockRows = isLarge ? kMostBlockRows : blockRows;
  blockRows = static_cast<int64_t>(llvm::alignTo(blockRows, tileRows));
  int64_t sliceBytes =
      isWide || ((isLarge || rows == tileRows) && !op.getScales())
          ? kWideSliceBytes
          : kNarrowSliceBytes;
  int64_t unit = method == Method::Amx ? HostTarget::kAmxBlock
                 : run != depth        ? run
                 : op.getScales()      ? encoding.getGroup()
                                       : kUnroll * perWord;
  sliceDepth = shareOut(
      depth, std::max<int64_t>(sliceBytes / (width * getBytes(lhs)), 1), unit);
}

bool GemmPlan::needsDecoding() const {
  return method == Method::Fma && op.isPacked() &&
         (encoding || op.getRhs().getType().getElementType() != sumType);
}

LhsReader::LhsReader(KernelBuilder &b, const GemmPlan &plan)
    : b(b), op(plan.op) {
  int64_t rows = op.getOut().getType().getDimSize(1);
  rows = rows > 0 ? std::min(rows, plan.blockRows) : plan.blockRows;
  flat = op.getPrologue()
             ? FlatBuffer{b.allocate(rows * plan.depth, op.getFactorType()),
                          b.index(0),
                          {b.index(0), b.index(plan.depth)}}
             : b.flatten(op.getLhs());
}

void LhsReader::fill(const GemmSlice &slice) {
  SmallVector<Value> inputs = {op.getLhs()};
  llvm::append_range(inputs, op.getPrologueInputs());
  b.loop(slice.rows, [&](Value own) {
    Value row = slice.findRow(b, own);
    b.loop(op.getDepth(), [&](Value step) {
      SmallVector<Value> elements;
      for (Value input : inputs)
        elements.push_back(
            b.load(input, b.skipUnitDims(input, {slice.batch, row, step})));
      TensorBuilder inner(b.getLoc());
      inner.restoreInsertionPoint(b.saveInsertionPoint());
      b.store(inner.apply(op.getBodies().front(), elements), flat.elements,
              b.add(findRow(slice, own), step));
    });
  });
}

Value LhsReader::locate(Value number, ArrayRef<int64_t> sizes,
                        ArrayRef<int64_t> strides) {
  Value place = b.index(0);
  for (size_t loop = sizes.size(); loop-- > 0;) {
    Value counter = loop == 0 ? number : b.rem(number, sizes[loop]);
    place = b.add(place, b.mul(counter, strides[loop]));
    number = b.div(number, sizes[loop]);
  }
  return place;
}

Value LhsReader::findRow(const GemmSlice &slice, Value row) {
  if (op.getPrologue())
    return b.mul(row, getRowStride());
  row = slice.findRow(b, row);
  if (WindowsAttr windows = op.getWindowsAttr()) {
    row = b.add(b.mul(slice.batch, b.getSize(op.getOut(), 1)), row);
    return b.add(flat.offset,
                 locate(row, windows.getRows(), windows.getRowStrides()));
  }
  Value start = b.add(flat.offset, b.mul(row, flat.strides[1]));
  return op.getLhs().getType().getDimSize(0) == 1
             ? start
             : b.add(start, b.mul(slice.batch, flat.strides[0]));
}

Value LhsReader::findStep(Value step) {
  WindowsAttr windows = op.getWindowsAttr();
  if (!windows || windows.getRuns().empty())
    return step;
  return locate(b.div(step, windows.getRun()), windows.getRuns(),
                windows.getRunStrides());
}
