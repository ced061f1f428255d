// Joins a softmax or a norm into one op that goes over each row several times.

#include "Element.h"
#include "Groups.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

/// How many ops back a group may start.
constexpr int kMaxDistance = 128;
/// A longer row leaves the cache between passes, and keeps one thread too long.
constexpr int64_t kMaxRow = 1 << 18;

using Group = SmallPtrSet<Operation *, 16>;

/// The reductions that only `root` needs, and the ops between them and it.
static Group findGroup(linalg::GenericOp root) {
  SetVector<Operation *> own;
  own.insert(root);
  int distance = 0;
  for (Operation *op = root->getPrevNode();
       op && ++distance < kMaxDistance && !containsAny(op, isTurn);
       op = op->getPrevNode())
    if ((isa<linalg::GenericOp>(op) || isReshape(op)) && !op->use_empty() &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return own.contains(user) || isa<tensor::DimOp>(user);
        }))
      own.insert(op);
  Group group;
  for (Operation *op : llvm::reverse(own))
    if (auto loops = dyn_cast<linalg::GenericOp>(op);
        (loops && loops.getNumReductionLoops() > 0) ||
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return group.contains(operand.getDefiningOp());
        }))
      group.insert(op);
  return group;
}

/// Whether each total goes along a row that the result reads too. That keeps
/// the passes in the cache, and shows that their sizes of `?` are equal.
static bool totalsShareRow(Element &element, Value result,
                           ArrayRef<unsigned> row) {
  const LoopSpace &space = element.getSpace();
  auto anchors = llvm::filter_to_vector(
      element.findReads(result, isTotal), [&](Value read) {
        const Access &access = *element.getRead(read);
        AffineExpr innermost = getInnermostIndex(access);
        return innermost && innermost.isFunctionOfDim(row.back()) &&
               llvm::all_of(row, [&](unsigned loop) {
                 return ShapedType::isStatic(space.getSizes()[loop]) ||
                        llvm::is_contained(access.indices,
                                           space.getCounter(loop));
               });
      });
  auto totals = llvm::filter_to_vector(element.findSlice(result), isTotal);
  return !totals.empty() && llvm::all_of(totals, [&](Value total) {
    return llvm::any_of(
        element.findReads(total.getDefiningOp()->getOperand(0), isTotal),
        [&](Value read) { return llvm::is_contained(anchors, read); });
  });
}

static Value buildRowKernel(linalg::GenericOp op, Element &element,
                            Value result) {
  TensorBuilder b(op);
  SmallVector<Value> reads = element.findReads(result);
  SmallVector<OpFoldResult> sizes = b.getSizes(op.getOutputs()[0]);
  Access out{b.empty(sizes, result.getType()), b.getLoops(sizes.size())};
  return b.loop(llvm::map_to_vector(
                    reads, [&](Value read) { return *element.getRead(read); }),
                out, [&](ValueRange in) {
                  IRMapping mapping;
                  mapping.map(reads, in);
                  for (unsigned loop : llvm::seq<unsigned>(sizes.size()))
                    if (Value counter = element.getCounter(loop);
                        !counter.use_empty())
                      mapping.map(counter, linalg::IndexOp::create(b, loop));
                  return element.emit(b, result, mapping);
                })[0];
}

void baton::takeRowReductions(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || op.getNumReductionLoops() > 0)
    return;
  Group group = findGroup(op);
  if (!group.contains(op))
    return;
  auto belongs = [&](Operation *other) {
    auto loops = dyn_cast<linalg::GenericOp>(other);
    if (!loops)
      return isReshape(other);
    return group.contains(other) &&
           (!loops.hasDynamicShape() ||
            llvm::all_of(loops.getIndexingMapsArray(), [](AffineMap map) {
              return map.isProjectedPermutation(/*allowZeroInResults=*/true);
            }));
  };
  ArrayRef<int64_t> shape =
      cast<ShapedType>(op.getResult(0).getType()).getShape();
  LoopSpace space(op.getContext(), shape);
  int64_t length = 1;
  for (auto first = static_cast<unsigned>(shape.size()); first-- > 0;) {
    length *= ShapedType::isStatic(shape[first]) ? shape[first] : 1;
    if (length == 0 || length > kMaxRow)
      return;
    if (shape[first] == 1)
      continue;
    auto row = llvm::to_vector(llvm::seq<unsigned>(first, shape.size()));
    Element element(op.getLoc(), space, belongs, row);
    Value result =
        element.trace({op.getResult(0), space.getCounters(shape.size())});
    llvm::erase_if(row, [&](unsigned loop) { return shape[loop] == 1; });
    if (totalsShareRow(element, result, row))
      return op.getResult(0).replaceAllUsesWith(
          buildRowKernel(op, element, result));
  }
}
