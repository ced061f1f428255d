// Shorthands for the loops, buffers and index arithmetic of kernels.

#include "KernelBuilder.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::baton;

using Index = KernelBuilder::Index;

Value KernelBuilder::index(Index n) {
  if (const auto *known = std::get_if<int64_t>(&n))
    return arith::ConstantIndexOp::create(*this, *known);
  return std::get<Value>(n);
}

template <typename Op, typename... Leading>
static Value combine(KernelBuilder &b, Index x, Index y, Leading... leading) {
  Value lhs = b.index(x);
  return b.createOrFold<Op>(leading..., lhs, b.index(y));
}

Value KernelBuilder::add(Index x, Index y) {
  return combine<arith::AddIOp>(*this, x, y);
}

Value KernelBuilder::sub(Index x, Index y) {
  return combine<arith::SubIOp>(*this, x, y);
}

Value KernelBuilder::mul(Index x, Index y) {
  return combine<arith::MulIOp>(*this, x, y);
}

Value KernelBuilder::div(Index x, Index y) {
  return combine<arith::DivUIOp>(*this, x, y);
}

Value KernelBuilder::rem(Index x, Index y) {
  return combine<arith::RemUIOp>(*this, x, y);
}

Value KernelBuilder::min(Index x, Index y) {
  return combine<arith::MinSIOp>(*this, x, y);
}

Value KernelBuilder::max(Index x, Index y) {
  return combine<arith::MaxSIOp>(*this, x, y);
}

Value KernelBuilder::isEqual(Index x, Index y) {
  return combine<arith::CmpIOp>(*this, x, y, arith::CmpIPredicate::eq);
}

Value KernelBuilder::isBelow(Index x, Index y) {
  return combine<arith::CmpIOp>(*this, x, y, arith::CmpIPredicate::slt);
}

Value KernelBuilder::choose(Value condition, Index yes, Index no) {
  return combine<arith::SelectOp>(*this, yes, no, condition);
}

void KernelBuilder::loop(Index begin, Index end, Index step,
                         MutableArrayRef<Value> carried, Body body) {
  Value first = index(begin), last = index(end);
  auto made =
      scf::ForOp::create(*this, first, last, index(step), ValueRange(carried));
  InsertionGuard guard(*this);
  setInsertionPointToStart(made.getBody());
  llvm::copy(made.getRegionIterArgs(), carried.begin());
  body(made.getInductionVar());
  if (!carried.empty())
    scf::YieldOp::create(*this, ValueRange(carried));
  llvm::copy(made.getResults(), carried.begin());
}

void KernelBuilder::sweep(Value count, int64_t unroll, bool isWhole,
                          MutableArrayRef<Value> carried, Body step,
                          Body ahead) {
  Value whole = isWhole ? count : sub(count, rem(count, unroll));
  loop(0, whole, unroll, carried, [&](Value first) {
    if (ahead)
      ahead(first);
    for (int64_t i : llvm::seq(unroll))
      step(add(first, i));
  });
  if (!isWhole)
    loop(whole, count, 1, carried, step);
}

void KernelBuilder::branch(Value condition, MutableArrayRef<Value> carried,
                           function_ref<void(bool)> body) {
  if (std::optional<int64_t> known = getConstantIntValue(condition))
    return body(*known != 0);
  SmallVector<Value> before(carried);
  auto made = scf::IfOp::create(*this, ValueRange(before).getTypes(), condition,
                                /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  for (bool taken : {true, false}) {
    setInsertionPointToStart(taken ? made.thenBlock() : made.elseBlock());
    llvm::copy(before, carried.begin());
    body(taken);
    if (!carried.empty())
      scf::YieldOp::create(*this, ValueRange(carried));
  }
  llvm::copy(made.getResults(), carried.begin());
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  branch(condition, [&](bool taken) {
    if (taken)
      body();
  });
}

void KernelBuilder::specialize(Value count, int64_t usual, Body body) {
  branch(isEqual(count, usual),
         [&](bool isUsual) { body(isUsual ? index(usual) : count); });
}

Value KernelBuilder::allocate(int64_t count, Type type) {
  auto entry = OpBuilder::atBlockBegin(
      &getBlock()->getParent()->getParentOfType<func::FuncOp>().front());
  return memref::AllocaOp::create(entry, getLoc(), MemRefType::get(count, type),
                                  getI64IntegerAttr(kCacheLineBytes));
}

FlatBuffer KernelBuilder::flatten(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  auto layout = memref::ExtractStridedMetadataOp::create(*this, buffer);
  // Nothing checks the size.
  FlatBuffer flat{
      memref::ReinterpretCastOp::create(
          *this, MemRefType::get(ShapedType::kDynamic, type.getElementType()),
          layout.getBaseBuffer(), getIndexAttr(0),
          OpFoldResult(index(INT64_MAX)), OpFoldResult(getIndexAttr(1))),
      getValueOrCreateConstantIndexOp(*this, getLoc(),
                                      layout.getConstifiedMixedOffset()),
      {}};
  flat.strides = getValueOrCreateConstantIndexOp(
      *this, getLoc(), layout.getConstifiedMixedStrides());
  return flat;
}

Value KernelBuilder::getSize(Value buffer, int64_t dim) {
  return createOrFold<memref::DimOp>(buffer, dim);
}

SmallVector<Value> KernelBuilder::skipUnitDims(Value buffer, ValueRange at) {
  SmallVector<Value> indices(at);
  for (auto [own, size] :
       llvm::zip(indices, cast<ShapedType>(buffer.getType()).getShape()))
    own = size == 1 ? index(0) : own;
  return indices;
}

Value KernelBuilder::load(Value buffer, ValueRange at) {
  return memref::LoadOp::create(*this, buffer, at);
}

Value KernelBuilder::loadVector(Value buffer, Index at, int64_t lanes) {
  return vector::LoadOp::create(
      *this, VectorType::get(lanes, getElementTypeOrSelf(buffer)), buffer,
      index(at));
}

void KernelBuilder::store(Value value, Value buffer, ValueRange at) {
  if (isa<VectorType>(value.getType()))
    vector::StoreOp::create(*this, value, buffer, at);
  else
    memref::StoreOp::create(*this, value, buffer, at);
}

void KernelBuilder::prefetch(Value buffer, ValueRange at, int locality) {
  memref::PrefetchOp::create(*this, buffer, at, /*isWrite=*/false, locality,
                             /*isDataCache=*/true);
}

Value KernelBuilder::splat(Value scalar, int64_t lanes) {
  return vector::BroadcastOp::create(
      *this, VectorType::get(lanes, scalar.getType()), scalar);
}

Value KernelBuilder::zeros(Type element, int64_t lanes) {
  return arith::ConstantOp::create(
      *this, getZeroAttr(VectorType::get(lanes, element)));
}

Value KernelBuilder::sum(Value x, Value y) {
  if (getElementTypeOrSelf(x).isFloat())
    return arith::AddFOp::create(*this, x, y);
  return arith::AddIOp::create(*this, x, y);
}

Value KernelBuilder::multiplyAdd(Value x, Value y, Value term) {
  if (getElementTypeOrSelf(x).isFloat())
    return vector::FMAOp::create(*this, x, y, term);
  return sum(term, arith::MulIOp::create(*this, x, y));
}

Value KernelBuilder::addPairs(Value x, Value y, Value term) {
  int64_t lanes = cast<VectorType>(term.getType()).getNumElements();
  auto halves = VectorType::get(2 * lanes, getI16Type());
  // LLVM joins the two into one instruction where there is VNNI.
  return sum(term, callIntrinsic(lanes == 16 ? "llvm.x86.avx512.pmaddw.d.512"
                                             : "llvm.x86.avx2.pmadd.wd",
                                 term.getType(),
                                 {createOrFold<vector::BitCastOp>(halves, x),
                                  createOrFold<vector::BitCastOp>(halves, y)}));
}

Value KernelBuilder::callIntrinsic(StringRef name, Type result,
                                   ValueRange arguments) {
  StringAttr callee = getStringAttr(name);
  if (result)
    return LLVM::CallIntrinsicOp::create(*this, result, callee, arguments)
        .getResult(0);
  LLVM::CallIntrinsicOp::create(*this, callee, arguments);
  return {};
}
