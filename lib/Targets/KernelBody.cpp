// What the kernels of a linalg op have in common on every device.

#include "KernelBody.h"
#include "baton/Analysis/Cost.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

static SmallVector<AffineMap> getOutputMaps(linalg::LinalgOp op) {
  return llvm::to_vector(
      ArrayRef(op.getIndexingMapsArray()).take_back(op.getNumDpsInits()));
}

SmallVector<unsigned> baton::findIndependentLoops(linalg::LinalgOp op) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<AffineMap> outputs = getOutputMaps(op);
  SmallVector<unsigned> independent;
  if (outputs.empty())
    return independent;
  for (AffineExpr expr : outputs[0].getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(expr))
      if (ranges[loop.getPosition()] != 1 &&
          !llvm::is_contained(independent, loop.getPosition()) &&
          llvm::all_of(outputs, [&](AffineMap map) {
            return map.getResultPosition(loop).has_value();
          }))
        independent.push_back(loop.getPosition());
  return independent;
}

bool baton::outputsVaryWith(linalg::LinalgOp op, ArrayRef<unsigned> loops) {
  return llvm::any_of(getOutputMaps(op), [&](AffineMap map) {
    return llvm::any_of(
        loops, [&](unsigned loop) { return map.isFunctionOfDim(loop); });
  });
}

SmallVector<Operation *> baton::findCombiners(linalg::LinalgOp op) {
  SmallVector<Operation *> combiners;
  for (auto [output, yielded] :
       llvm::zip(op.getRegionOutputArgs(),
                 op.getBlock()->getTerminator()->getOperands())) {
    Operation *combiner = yielded.getDefiningOp();
    if (!isa_and_present<arith::AddFOp, arith::MulFOp, arith::MaximumFOp,
                         arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp,
                         arith::AddIOp, arith::MulIOp, arith::AndIOp,
                         arith::OrIOp, arith::MaxSIOp, arith::MinSIOp,
                         arith::MaxUIOp, arith::MinUIOp>(combiner) ||
        !output.hasOneUse() || *output.user_begin() != combiner ||
        !yielded.hasOneUse() || yielded.getType().isIndex())
      return {};
    combiners.push_back(combiner);
  }
  return combiners;
}

OpOperand *baton::findLargestInput(linalg::LinalgOp op) {
  SmallVector<OpOperand *> inputs = op.getDpsInputOperands();
  if (inputs.empty())
    return nullptr;
  return *llvm::max_element(inputs, [&](OpOperand *a, OpOperand *b) {
    return estimateElements(op.getShape(a)) < estimateElements(op.getShape(b));
  });
}

AffineExpr baton::getContiguousIndex(linalg::LinalgOp op, OpOperand &operand) {
  for (auto [expr, size] : llvm::reverse(
           llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                           op.getShape(&operand))))
    if (size != 1)
      return expr;
  return {};
}

SmallVector<Value, 8> KernelBody::getIndices(OpOperand &operand) {
  return *affine::expandAffineMap(
      b, b.getLoc(), op.getMatchingIndexingMap(&operand), counters);
}

Value KernelBody::load(OpOperand &operand) {
  if (op.isScalar(&operand))
    return operand.get();
  return memref::LoadOp::create(b, operand.get(), getIndices(operand));
}

SmallVector<Value> KernelBody::loadOutputs() {
  return llvm::map_to_vector(op.getDpsInitsMutable(),
                             [&](OpOperand &init) { return load(init); });
}

void KernelBody::storeOutputs(ValueRange values) {
  for (auto [value, init] : llvm::zip(values, op.getDpsInitsMutable()))
    memref::StoreOp::create(b, value, init.get(), getIndices(init));
}

void KernelBody::addToOutputs(ValueRange values) {
  SmallVector<Value> sums = loadOutputs();
  for (auto [sum, value] : llvm::zip(sums, values))
    sum = arith::AddFOp::create(b, sum, value);
  storeOutputs(sums);
}

SmallVector<Value> KernelBody::compute(ValueRange outputs) {
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      mapping.map(op.getMatchingBlockArgument(input), load(*input));
  mapping.map(op.getRegionOutputArgs(), outputs);
  for (Operation &step : op.getBlock()->without_terminator()) {
    if (auto counter = dyn_cast<linalg::IndexOp>(step)) {
      mapping.map(counter, counters[counter.getDim()]);
      continue;
    }
    b.clone(step, mapping)->walk([&](linalg::IndexOp nested) {
      nested.replaceAllUsesWith(counters[nested.getDim()]);
      nested.erase();
    });
  }
  return llvm::map_to_vector(
      op.getBlock()->getTerminator()->getOperands(),
      [&](Value yielded) { return mapping.lookupOrDefault(yielded); });
}
