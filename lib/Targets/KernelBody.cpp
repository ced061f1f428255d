// What the kernels of a linalg op have in common on every device.

#include "KernelBody.h"
#include "baton/Analysis/Cost.h"
#include "baton/Dialect/Utils.h"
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

SmallVector<unsigned> baton::findRowLoops(linalg::LinalgOp op) {
  auto totals = op.getBlock()->getOps<AcrossOp>();
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<unsigned> row;
  for (size_t loop =
           ranges.size() - (totals.empty() ? 0 : (*totals.begin()).getLoops());
       loop < ranges.size(); ++loop)
    if (ranges[loop] != 1)
      row.push_back(loop);
  return row;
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

SmallVector<Value> KernelBody::getIndices(OpOperand &operand) {
  return buildIndices(b, b.getLoc(),
                      op.getMatchingIndexingMap(&operand).getResults(),
                      counters);
}

Value KernelBody::load(OpOperand &operand) {
  if (op.isScalar(&operand))
    return operand.get();
  if (Value element = loaded.lookup(&operand))
    return element;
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

static Value combine(ImplicitLocOpBuilder &b, Combiner combiner, Value x,
                     Value y) {
  switch (combiner) {
  case Combiner::Add:
    return arith::AddFOp::create(b, x, y);
  case Combiner::Maximum:
    return arith::MaximumFOp::create(b, x, y);
  case Combiner::Minimum:
    return arith::MinimumFOp::create(b, x, y);
  case Combiner::MaxNum:
    return arith::MaxNumFOp::create(b, x, y);
  case Combiner::MinNum:
    return arith::MinNumFOp::create(b, x, y);
  }
  llvm_unreachable("the cases are complete");
}

void KernelBody::findRowTotals(function_ref<Value()> reduce) {
  for (AcrossOp across : op.getBlock()->getOps<AcrossOp>()) {
    // This op only shows how two values are combined.
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(across.getType()));
    pendingCombiner =
        combine(b, across.getCombiner(), zero, zero).getDefiningOp();
    pending = across;
    Value total = reduce();
    rowTotals[across] = total;
  }
  pending = nullptr;
}

SmallVector<Type> KernelBody::getOutputTypes() {
  if (pending)
    return {pending.getType()};
  return llvm::to_vector(ValueRange(op.getRegionOutputArgs()).getTypes());
}

SmallVector<Operation *> KernelBody::getCombiners() {
  return pending ? SmallVector<Operation *>{pendingCombiner}
                 : findCombiners(op);
}

/// Upstream's is an infinity, which is a NaN in a type that has none.
static TypedAttr getNeutral(Operation *combiner) {
  Type type = combiner->getResultTypes()[0];
  if (!isa<Float8E4M3FNType>(type) ||
      !isa<arith::MaximumFOp, arith::MinimumFOp>(combiner))
    return *arith::getNeutralElement(combiner);
  return FloatAttr::get(
      type, APFloat::getLargest(APFloat::Float8E4M3FN(),
                                /*Negative=*/isa<arith::MaximumFOp>(combiner)));
}

SmallVector<Value> KernelBody::getNeutralOutputs() {
  return llvm::map_to_vector(getCombiners(), [&](Operation *combiner) -> Value {
    return arith::ConstantOp::create(b, getNeutral(combiner));
  });
}

SmallVector<Value> KernelBody::compute(ValueRange outputs) {
  IRMapping mapping;
  for (OpOperand *input : op.getDpsInputOperands())
    if (op.payloadUsesValueFromOperand(input))
      mapping.map(op.getMatchingBlockArgument(input), load(*input));
  if (!pending)
    mapping.map(op.getRegionOutputArgs(), outputs);
  for (Operation &step : op.getBlock()->without_terminator()) {
    if (auto across = dyn_cast<AcrossOp>(step)) {
      Value term = mapping.lookupOrDefault(across.getTerm());
      if (across == pending)
        return {combine(b, across.getCombiner(), outputs[0], term)};
      // A row of one element has no loops to go over.
      mapping.map(across.getTotal(), rowTotals.lookup_or(across, term));
      continue;
    }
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
