// Shorthands for what the threads of a GPU's block do together.

#include "BlockBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kSharedAddressSpace = 3;

Value BlockBuilder::getBlockId() {
  return gpu::BlockIdOp::create(*this, gpu::Dimension::x);
}

Value BlockBuilder::getThreadId() {
  return gpu::ThreadIdOp::create(*this, gpu::Dimension::x);
}

SmallVector<Value> BlockBuilder::split(Value position, ArrayRef<Value> sizes) {
  SmallVector<Value> indices(sizes.size(), position);
  if (sizes.size() < 2)
    return indices;
  Value total = index(1);
  for (Value size : sizes)
    total = mul(total, size);
  branch(isBelow(total, INT32_MAX), indices, [&](bool isShort) {
    auto cast = [&](Value value, Type type) {
      return isShort ? createOrFold<arith::IndexCastUIOp>(type, value) : value;
    };
    Value rest = cast(position, getI32Type());
    for (size_t dim = sizes.size(); dim-- > 1;) {
      Value size = cast(sizes[dim], getI32Type());
      indices[dim] = cast(rem(rest, size), getIndexType());
      rest = div(rest, size);
    }
    indices[0] = cast(rest, getIndexType());
  });
  return indices;
}

Value BlockBuilder::getShared(StringRef name, int64_t count, Type type) {
  auto whole = MemRefType::get(count, type, AffineMap(),
                               getI64IntegerAttr(kSharedAddressSpace));
  std::string symbol;
  llvm::raw_string_ostream(symbol) << name << "_" << count << "x" << type;
  if (OpBuilder detached(getContext()); !kernels->lookup(symbol))
    kernels->insert(memref::GlobalOp::create(
        detached, getLoc(), symbol, getStringAttr("private"), whole,
        getUnitAttr(), /*constant=*/false, getI64IntegerAttr(kVectorBytes)));
  return memref::GetGlobalOp::create(*this, whole, symbol);
}

void BlockBuilder::synchronize() { gpu::BarrierOp::create(*this); }

Value BlockBuilder::toBits(Value value, unsigned width) {
  Type own = getIntegerType(value.getType().getIntOrFloatBitWidth());
  return convertScalarToDtype(*this, getLoc(),
                              createOrFold<arith::BitcastOp>(own, value),
                              getIntegerType(width), /*isUnsignedCast=*/true);
}

Value BlockBuilder::fromBits(Value bits, Type type) {
  return createOrFold<arith::BitcastOp>(
      type, toBits(bits, type.getIntOrFloatBitWidth()));
}

Value BlockBuilder::reduceLanes(Value value, int64_t lanes, Combine combine) {
  unsigned width = value.getType().getIntOrFloatBitWidth() > 32 ? 64 : 32;
  for (int32_t distance = 1; distance < lanes; distance *= 2) {
    Value other = gpu::ShuffleOp::create(*this, toBits(value, width), distance,
                                         static_cast<int32_t>(kWarp),
                                         gpu::ShuffleMode::XOR)
                      .getShuffleResult();
    value = combine(value, fromBits(other, value.getType()));
  }
  return value;
}

Value BlockBuilder::reduceBlock(Value value, Combine combine) {
  value = reduceLanes(value, kWarp, combine);
  Value totals = getShared("warp_totals", kWarps, getI64Type());
  Value thread = getThreadId();
  when(isEqual(rem(thread, kWarp), 0),
       [&] { store(toBits(value, 64), totals, div(thread, kWarp)); });
  synchronize();
  Value bits = load(totals, rem(thread, kWarps));
  // The next totals go to the same place.
  synchronize();
  return reduceLanes(fromBits(bits, value.getType()), kWarps, combine);
}

static llvm::Align getAlignment(VectorType type) {
  return llvm::Align(std::min(
      kVectorBytes, type.getNumElements() * getBytes(type.getElementType())));
}

Value BlockBuilder::loadWhole(Value buffer, ValueRange at, int64_t count) {
  auto type = VectorType::get(count, getElementTypeOrSelf(buffer));
  return vector::LoadOp::create(*this, type, buffer, at, /*nontemporal=*/false,
                                getAlignment(type));
}

SmallVector<Value> BlockBuilder::loadAligned(Value buffer, ValueRange at,
                                             int64_t count) {
  Value whole = loadWhole(buffer, at, count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) -> Value {
    return vector::ExtractOp::create(*this, whole, lane);
  });
}

void BlockBuilder::storeAligned(ValueRange elements, Value buffer,
                                ValueRange at) {
  auto type = VectorType::get(std::ssize(elements), elements[0].getType());
  vector::StoreOp::create(
      *this, vector::FromElementsOp::create(*this, type, elements), buffer, at,
      /*nontemporal=*/false, getAlignment(type));
}

void BlockBuilder::limitUnrolling(int64_t copies) {
  getBlock()->walk([&](scf::ForOp loop) {
    bool unrolls = copies > 1 && !loop.getBody()
                                      ->walk([](scf::ForOp) {
                                        return WalkResult::interrupt();
                                      })
                                      .wasInterrupted();
    auto unroll = LLVM::LoopUnrollAttr::get(
        getContext(), unrolls ? BoolAttr() : getBoolAttr(true),
        unrolls ? getI32IntegerAttr(static_cast<int32_t>(copies)) : nullptr, {},
        {}, {}, {}, {});
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(getContext(), {}, {}, {},
                                                unroll, {}, {}, {}, {}, {}, {},
                                                {}, {}, {}, {}, {}));
  });
}

Value BlockBuilder::real(Type type, double value) {
  return arith::ConstantOp::create(*this, getFloatAttr(type, value));
}

Value BlockBuilder::convert(Value value, Type type) {
  return convertScalarToDtype(*this, getLoc(), value, type, false);
}
