// Sums a tile of 32 x 32 in AMX. Each of its eight registers is 16 rows of 64
// bytes: four hold the sums, two hold lhs and two the panel.

#include "Tiles.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::baton;

using Index = KernelBuilder::Index;

constexpr int64_t kBlock = HostTarget::kAmxBlock;
constexpr int8_t kRows = 16, kRowBytes = 64, kRegisters = 8;
constexpr int64_t kFirstLhs = 4, kFirstRhs = 6;

static Value findAddress(KernelBuilder &b, Value buffer, Index element) {
  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
  return b.add(base, b.mul(element, getBytes(getElementTypeOrSelf(buffer))));
}

static Value toWord(KernelBuilder &b, Index index) {
  return b.createOrFold<arith::IndexCastOp>(b.getI64Type(), b.index(index));
}

static Value toPointer(KernelBuilder &b, Value address) {
  return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                  toWord(b, address));
}

static Value name(KernelBuilder &b, int64_t tile) {
  return arith::ConstantIntOp::create(b, tile, 8);
}

static void transfer(KernelBuilder &b, StringRef intrinsic, int64_t tile,
                     Value address, Index strideBytes) {
  b.callIntrinsic(
      intrinsic, {},
      {name(b, tile), toPointer(b, address), toWord(b, strideBytes)});
}

void baton::setUpAmx(KernelBuilder &b) {
  // The palette, then from byte 16 each register's width, and from 48 its rows.
  std::array<int8_t, 64> bytes = {1};
  for (size_t tile = 0; tile < kRegisters; ++tile) {
    bytes[16 + 2 * tile] = kRowBytes;
    bytes[48 + tile] = kRows;
  }
  auto type = VectorType::get(bytes.size(), b.getI8Type());
  Value settings = b.allocate(bytes.size(), b.getI8Type());
  Value known = arith::ConstantOp::create(
      b, DenseElementsAttr::get(type, ArrayRef(bytes)));
  b.store(known, settings, b.index(0));
  b.callIntrinsic("llvm.x86.ldtilecfg", {},
                  toPointer(b, findAddress(b, settings, 0)));
}

void baton::releaseAmx(KernelBuilder &b) {
  b.callIntrinsic("llvm.x86.tilerelease", {}, {});
}

/// The address of the tile's rows, and the bytes between them. Rows that are
/// too few or not evenly spaced are copied; the sums of the rest are not used.
static std::pair<Value, Value> findRows(KernelBuilder &b, const GemmPlan &plan,
                                        LhsReader &lhs, const Tile &tile,
                                        Value height) {
  const GemmSlice &slice = tile.slice;
  auto findRow = [&](Value row) {
    return b.add(lhs.findRow(slice, row), slice.firstStep);
  };
  Value copy = b.allocate(kBlock * plan.sliceDepth, b.getBF16Type());
  Value isCopied = b.isBelow(height, kBlock + (slice.rowList ? 1 : 0));
  b.when(isCopied, [&] {
    b.loop(height, [&](Value i) {
      Value start = findRow(b.add(tile.row, i));
      b.loop(slice.depth, [&](Value step) {
        Value element = b.load(lhs.getElements(), b.add(start, step));
        b.store(element, copy, b.add(b.mul(i, plan.sliceDepth), step));
      });
    });
  });
  Value inPlace = findAddress(b, lhs.getElements(), findRow(tile.row));
  Value address = b.choose(isCopied, findAddress(b, copy, 0), inPlace);
  return {address,
          b.mul(b.choose(isCopied, plan.sliceDepth, lhs.getRowStride()), 2)};
}

void baton::buildAmxTile(KernelBuilder &b, const GemmPlan &plan, LhsReader &lhs,
                         PanelReader &rhs, const Tile &tile, Value height) {
  constexpr StringLiteral kLoad = "llvm.x86.tileloadd64";
  constexpr int64_t kLineBytes = 2 * kRowBytes;
  auto [rows, stride] = findRows(b, plan, lhs, tile, height);
  auto transferSums = [&](StringRef intrinsic, int64_t sums) {
    Value at = b.add(tile.place, (sums / 2 * kBlock + sums % 2) * kRows);
    transfer(b, intrinsic, sums, findAddress(b, tile.sums, at), kLineBytes);
  };
  b.branch(b.isEqual(tile.slice.firstStep, 0), [&](bool isFirst) {
    for (int64_t sums : llvm::seq(kFirstLhs))
      if (isFirst)
        b.callIntrinsic("llvm.x86.tilezero", {}, name(b, sums));
      else
        transferSums(kLoad, sums);
  });
  b.loop(0, tile.slice.depth, kBlock, {}, [&](Value step) {
    rhs.prefetch(tile.slice, tile.row, plan.tileRows, step, kBlock);
    Value left = b.add(rows, b.mul(step, 2));
    Value right = findAddress(b, rhs.getWords(),
                              rhs.findLine(tile.slice, b.div(step, 2)));
    for (int64_t i : {0, 1}) {
      transfer(b, kLoad, kFirstLhs + i, b.add(left, b.mul(stride, i * kRows)),
               stride);
      for (int64_t j : {0, 1}) {
        if (i == 0)
          transfer(b, kLoad, kFirstRhs + j, b.add(right, j * kRowBytes),
                   kLineBytes);
        b.callIntrinsic("llvm.x86.tdpbf16ps", {},
                        {name(b, 2 * i + j), name(b, kFirstLhs + i),
                         name(b, kFirstRhs + j)});
      }
    }
  });
  for (int64_t sums : llvm::seq(kFirstLhs))
    transferSums("llvm.x86.tilestored64", sums);
}
