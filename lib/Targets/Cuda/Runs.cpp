// Lets one GPU thread do a run of neighbouring iterations, so that it loads and
// stores 16 bytes at a time.

#include "Runs.h"
#include "baton/Analysis/Cost.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace mlir::baton;

constexpr int64_t kLongestRun = 8;
/// In flops. Arithmetic bounds such a body, and its copies are slow to compile.
constexpr double kMostCost = 128;

namespace {
/// How an index changes within a run.
enum class Motion { None, Aligned, Other };
} // namespace

static Motion getMotion(AffineExpr index, unsigned loop, int64_t length) {
  if (!index.isFunctionOfDim(loop))
    return Motion::None;
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return Motion::Aligned;
  AffineExpr moving = binary.getLHS(), other = binary.getRHS();
  if (index.getKind() == AffineExprKind::Add &&
      getMotion(moving, loop, length) == Motion::None)
    std::swap(moving, other);
  if (getMotion(other, loop, length) != Motion::None)
    return Motion::Other;
  Motion own = getMotion(moving, loop, length);
  if (own != Motion::Aligned)
    return own;
  if (!other.isMultipleOf(length))
    return Motion::Other;
  if (index.getKind() == AffineExprKind::FloorDiv)
    return Motion::None;
  return index.getKind() == AffineExprKind::Add ||
                 index.getKind() == AffineExprKind::Mod
             ? Motion::Aligned
             : Motion::Other;
}

bool Runs::isContiguous(OpOperand &operand, int64_t count) {
  auto type = dyn_cast<MemRefType>(operand.get().getType());
  if (!type || type.getRank() == 0 || !type.isLastDimUnitStride() ||
      !type.getElementType().isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, type.getElementTypeBitWidth()))
    return false;
  ArrayRef<AffineExpr> indices =
      body.op.getMatchingIndexingMap(&operand).getResults();
  return getMotion(indices.back(), loop, count) == Motion::Aligned &&
         llvm::all_of(indices.drop_back(), [&](AffineExpr index) {
           return getMotion(index, loop, count) == Motion::None;
         });
}

Runs::Runs(BlockBuilder &b, KernelBody &body, std::optional<unsigned> along)
    : b(b), body(body), loop(along.value_or(0)) {
  Block &block = *body.op.getBlock();
  int64_t size = along ? body.op.getStaticLoopRanges()[loop] : 1;
  if (size <= 1 || estimateBodyCost(block) > kMostCost ||
      llvm::any_of(block,
                   [](Operation &step) { return step.getNumRegions() > 0; }))
    return;
  int64_t most = std::gcd(size, kLongestRun);
  for (OpOperand &operand : body.op->getOpOperands())
    for (int64_t count = most; count > length; count /= 2)
      if (isContiguous(operand, count) &&
          count * getBytes(getElementTypeOrSelf(operand.get())) <= kVectorBytes)
        length = count;
  for (OpOperand &operand : body.op->getOpOperands())
    if (length > 1 && isContiguous(operand, length))
      contiguous.push_back(&operand);
}

/// A slice, or a caller's own tensor, may start anywhere.
Value Runs::areAligned() {
  Value stray = b.index(0);
  for (OpOperand *operand : contiguous) {
    Value buffer = operand->get();
    int64_t bytes = getBytes(getElementTypeOrSelf(buffer));
    FlatBuffer flat = b.flatten(buffer);
    SmallVector<Value> places = {
        memref::ExtractAlignedPointerAsIndexOp::create(b, buffer)};
    places[0] = b.add(places[0], b.mul(flat.offset, bytes));
    for (auto [stride, size] :
         llvm::zip(llvm::drop_end(flat.strides), body.op.getShape(operand)))
      if (size != 1)
        places.push_back(b.mul(stride, bytes));
    for (Value place : places)
      stray = b.createOrFold<arith::OrIOp>(
          stray, b.rem(place, std::min(length * bytes, kVectorBytes)));
  }
  return b.isEqual(stray, 0);
}

SmallVector<Value> Runs::getIndices(OpOperand &operand, Value counter) {
  std::swap(body.counters[loop], counter);
  SmallVector<Value> indices = body.getIndices(operand);
  body.counters[loop] = counter;
  return indices;
}

void Runs::forEachIteration(function_ref<void()> visit) {
  if (length == 1)
    return visit();
  Value run = body.counters[loop], first = b.mul(run, length);
  auto inputs = llvm::filter_to_vector(contiguous, [&](OpOperand *operand) {
    return body.op.payloadUsesValueFromOperand(operand) &&
           (body.op.isDpsInput(operand) || body.op.getNumReductionLoops() == 0);
  });
  // With scalars out of the branch, LLVM would merge its two sides.
  SmallVector<Value> vectors;
  for (OpOperand *input : inputs)
    vectors.push_back(b.zeros(getElementTypeOrSelf(input->get()), length));
  b.branch(areAligned(), vectors, [&](bool isAligned) {
    for (auto [input, whole] : llvm::zip(inputs, vectors)) {
      if (isAligned) {
        whole = b.loadWhole(input->get(), getIndices(*input, first), length);
        continue;
      }
      SmallVector<Value> elements;
      for (int64_t i : llvm::seq(length))
        elements.push_back(
            b.load(input->get(), getIndices(*input, b.add(first, i))));
      whole = vector::FromElementsOp::create(b, whole.getType(), elements);
    }
  });
  for (int64_t i : llvm::seq(length)) {
    body.counters[loop] = b.add(first, i);
    for (auto [input, whole] : llvm::zip(inputs, vectors))
      body.loaded[input] = vector::ExtractOp::create(b, whole, i);
    visit();
  }
  body.loaded.clear();
  body.counters[loop] = run;
}

SmallVector<Value> Runs::accumulate(ValueRange totals) {
  SmallVector<Value> next(totals);
  forEachIteration([&] { next = body.compute(next); });
  return next;
}

void Runs::computeAndStore() {
  if (length == 1)
    return body.storeOutputs(body.compute(body.loadOutputs()));
  SmallVector<SmallVector<Value>> results(body.op.getNumDpsInits());
  forEachIteration([&] {
    for (auto [own, value] :
         llvm::zip(results, body.compute(body.loadOutputs())))
      own.push_back(value);
  });
  Value first = b.mul(body.counters[loop], length);
  b.branch(areAligned(), [&](bool isAligned) {
    for (auto [values, out] : llvm::zip(results, body.op.getDpsInitsMutable()))
      if (isAligned && llvm::is_contained(contiguous, &out))
        b.storeAligned(values, out.get(), getIndices(out, first));
      else
        for (int64_t i : llvm::seq(length))
          b.store(values[i], out.get(), getIndices(out, b.add(first, i)));
  });
}
