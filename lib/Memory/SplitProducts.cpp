// Cuts a GPU's product into the calls that suit its number of rows.

#include "baton/Dialect/Program.h"
#include "baton/Kernels/Contraction.h"
#include "baton/Kernels/Decoding.h"
#include "baton/Memory/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SPLITPRODUCTSPASS
#include "baton/Memory/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

/// Baton's own kernel reads a weight once for so many rows. Decoding it for the
/// library moves about as much as four of those passes.
constexpr int64_t kMostDecodingRows = 32;
/// Each of the skewed matrices reads all the weights, which takes tensor cores
/// as long as 256 rows do.
constexpr int64_t kLeastSkewedRows = 256 * kAlignedRow;

/// Leaves `gemm` for fewer than `least` rows, and `b` in the branch for more.
static Value branchOnRows(TensorBuilder &b, GemmOp gemm, int64_t least) {
  Value rows = b.createOrFold<memref::DimOp>(gemm.getOut(), 1);
  auto branch = scf::IfOp::create(b, b.isBelow(rows, b.index(least)),
                                  /*withElseRegion=*/true);
  branch->setAttr(attr::kBySize, b.getUnitAttr());
  gemm->moveBefore(branch.thenYield());
  b.setInsertionPoint(branch.elseYield());
  return rows;
}

/// Gives the product that reads the decoded weight.
static GemmOp decodeForManyRows(GemmOp gemm) {
  TensorBuilder b(gemm);
  branchOnRows(b, gemm, kMostDecodingRows + 1);
  Type type = gemm.getFactorType();
  // Panels are read best along their columns, unless those are not aligned.
  SmallVector<int64_t> shape = {gemm.getRhs().getType().getDimSize(0),
                                gemm.getDepth(),
                                gemm.getOut().getType().getDimSize(2)};
  bool transposes = shape[2] % kAlignedRow != 0;
  if (transposes)
    std::swap(shape[1], shape[2]);
  Value decoded = memref::AllocOp::create(b, MemRefType::get(shape, type));
  linalg::GenericOp::create(
      b, ValueRange(), decoded, b.getMultiDimIdentityMap(3),
      SmallVector<utils::IteratorType>(3, utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        SmallVector<Value> at;
        for (uint64_t dim : llvm::seq(3))
          at.push_back(linalg::IndexOp::create(b, dim));
        if (transposes)
          std::swap(at[1], at[2]);
        Value weight = PackedWeight::of(gemm).read(b, at[0], at[1], at[2]);
        linalg::YieldOp::create(b, b.convert(weight, type));
      });
  auto plain = GemmOp::create(b, Type(), gemm.getLhs(), decoded, gemm.getOut(),
                              gemm.getEpilogueInputs());
  plain.setTransposed(transposes);
  plain.setLibraryAttr(gemm.getLibraryAttr());
  return plain;
}

namespace {
/// A batch of parts of one matrix.
struct Parts {
  OpFoldResult firstRow;
  int64_t firstColumn = 0;
  std::array<OpFoldResult, 3> sizes;
  /// How far each part lies from the last, and each row.
  int64_t nextRows = 0, nextColumns = 0, rowStep = 1;
};
} // namespace

static Value viewParts(TensorBuilder &b, Value matrix, const Parts &parts) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, matrix);
  auto locate = [&](Value rows, Value columns) {
    Value stride = b.toValue(layout.getConstifiedMixedStrides()[1]);
    return getAsOpFoldResult(b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(rows, stride), columns));
  };
  Value first = b.createOrFold<arith::AddIOp>(
      b.toValue(layout.getConstifiedMixedOffset()), b.index(parts.firstColumn));
  std::array<OpFoldResult, 3> strides = {
      locate(b.index(parts.nextRows), b.index(parts.nextColumns)),
      locate(b.index(parts.rowStep), b.index(0)), b.getIndexAttr(1)};
  return memref::ReinterpretCastOp::create(
      b, layout.getBaseBuffer(), locate(b.toValue(parts.firstRow), first),
      parts.sizes, strides);
}

/// Row r starts r * shift elements short of an aligned place. So rows that are
/// eight apart are aligned together, from a column that depends on the first.
static void skewManyRows(GemmOp gemm) {
  TensorBuilder b(gemm);
  Value rows = branchOnRows(b, gemm, kLeastSkewedRows);
  int64_t columns = gemm.getOut().getType().getDimSize(2);
  int64_t shift = kAlignedRow - columns % kAlignedRow;
  int64_t edge = (kAlignedRow - 1) * shift;
  int64_t middle = (columns - edge) / kAlignedRow * kAlignedRow;
  OpFoldResult depth = memref::getMixedSize(b, b.getLoc(), gemm.getLhs(), 2);
  auto multiply = [&](int64_t count, OpFoldResult firstRow, Value height,
                      int64_t firstColumn, int64_t width) {
    OpFoldResult batch = b.getIndexAttr(count),
                 tall = getAsOpFoldResult(height);
    OpFoldResult wide = b.getIndexAttr(width);
    Value lhs = viewParts(b, gemm.getLhs(),
                          {firstRow, 0, {batch, tall, depth}, 1, 0, count});
    Value rhs = viewParts(
        b, gemm.getRhs(),
        {b.getIndexAttr(firstColumn), 0, {batch, wide, depth}, shift});
    Value out = viewParts(
        b, gemm.getOut(),
        {firstRow, firstColumn, {batch, tall, wide}, 1, shift, count});
    GemmOp::create(b, Type(), lhs, rhs, out).getProperties() =
        gemm.getProperties();
  };
  OpFoldResult top = b.getIndexAttr(0);
  Value each = b.createOrFold<arith::DivUIOp>(rows, b.index(kAlignedRow));
  Value left = b.createOrFold<arith::RemUIOp>(rows, b.index(kAlignedRow));
  multiply(1, top, rows, 0, edge);
  multiply(1, top, rows, middle, columns - middle);
  if (!isZeroInteger(left))
    multiply(1, b.createOrFold<arith::SubIOp>(rows, left), left, 0, columns);
  multiply(kAlignedRow, top, each, 0, middle);
}

namespace {
struct SplitProductsPass
    : baton::impl::SplitProductsPassBase<SplitProductsPass> {
  void runOnOperation() override {
    SmallVector<GemmOp> gemms;
    getOperation().walk([&](GemmOp gemm) {
      if (gemm.getLibrary() && !gemm.getResult() && !gemm.getRouted() &&
          !gemm->getParentOp()->hasAttr(attr::kBySize))
        gemms.push_back(gemm);
    });
    for (GemmOp gemm : gemms) {
      if (gemm.isPacked())
        gemm = decodeForManyRows(gemm);
      if (hasSkewedRows(gemm))
        skewManyRows(gemm);
    }
  }
};
} // namespace
