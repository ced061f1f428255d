// Joins the products of one input, such as attention's three projections.

#include "Libraries/Libraries.h"
#include "Matrices.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Kernels/Contraction.h"
#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;
using namespace mlir::baton;

/// All the results are alive together.
constexpr size_t kMostSiblings = 4;

/// Those that follow lhs.
static OperandRange getWeights(GemmOp gemm) {
  return gemm->getOperands().drop_front().drop_back();
}

static bool mayJoin(GemmOp gemm) {
  ArrayRef<int64_t> out = getShape(gemm.getOut());
  int64_t unit = gemm.isPacked() ? getShape(gemm.getRhs())[3] : kAlignedRow;
  return gemm.getLibrary() && gemm.getResult() && !gemm.getRouted() &&
         !gemm.getAddend() && !gemm.getGroups() && out[0] == 1 && out[2] > 0 &&
         out[2] % unit == 0 && !dependsOnlyOnWeights(gemm.getLhs()) &&
         llvm::all_of(getWeights(gemm), [](Value weight) {
           return ShapedType::isStaticShape(getShape(weight)) &&
                  dependsOnlyOnWeights(weight);
         });
}

static bool areSiblings(GemmOp first, GemmOp other) {
  return first.getLhs() == other.getLhs() &&
         first.getProperties() == other.getProperties() &&
         llvm::all_of_zip(first->getOperands(), other->getOperands(),
                          [](Value x, Value y) {
                            return getElementTypeOrSelf(x) ==
                                   getElementTypeOrSelf(y);
                          }) &&
         isInOneStep(first, other);
}

static void moveWeightBefore(Value weight, Operation *point) {
  SetVector<Operation *> steps;
  dependsOnlyOnWeights(weight, &steps);
  for (Operation *step : topologicalSort(steps))
    if (step->getBlock() == point->getBlock() && point->isBeforeInBlock(step))
      step->moveBefore(point);
}

static void join(ArrayRef<GemmOp> siblings) {
  GemmOp first = siblings.front();
  TensorBuilder b(first);
  SmallVector<Value> joined;
  for (auto [number, own] : llvm::enumerate(getWeights(first))) {
    SmallVector<Value> parts;
    for (GemmOp sibling : siblings)
      moveWeightBefore(parts.emplace_back(getWeights(sibling)[number]), first);
    bool hasColumnsFirst =
        getShape(own).size() == 4 || (number == 0 && first.getTransposed());
    joined.push_back(
        tensor::ConcatOp::create(b, hasColumnsFirst ? 1 : 2, parts));
  }
  SmallVector<OpFoldResult> sizes = b.getSizes(first.getOut());
  int64_t columns = 0;
  for (GemmOp sibling : siblings)
    columns += getShape(sibling.getOut())[2];
  sizes[2] = b.getIndexAttr(columns);
  Value out = b.empty(sizes, getElementTypeOrSelf(first.getOut()));
  auto whole = GemmOp::create(b, out.getType(), first.getLhs(), joined[0], out,
                              ArrayRef(joined).drop_front());
  whole.getProperties() = first.getProperties();

  // A slice of three dimensions could not be reshaped without a copy.
  SmallVector<ReassociationIndices> groups = {{0, 1}, {2}};
  Value matrix = tensor::CollapseShapeOp::create(b, whole.getResult(), groups);
  OpFoldResult zero = b.getIndexAttr(0), one = b.getIndexAttr(1);
  int64_t start = 0;
  for (GemmOp sibling : siblings) {
    int64_t width = getShape(sibling.getOut())[2];
    sizes[2] = b.getIndexAttr(width);
    Value part = tensor::ExtractSliceOp::create(
        b, matrix, ArrayRef<OpFoldResult>{zero, b.getIndexAttr(start)},
        ArrayRef(sizes).drop_front(), ArrayRef{one, one});
    sibling->replaceAllUsesWith(tensor::ExpandShapeOp::create(
        b, sibling.getResult().getType(), part, groups, sizes));
    start += width;
  }
  for (GemmOp sibling : siblings)
    sibling.erase();
}

void baton::joinSiblings(Block &block) {
  SmallVector<GemmOp> gemms(block.getOps<GemmOp>());
  for (ArrayRef<GemmOp> rest = gemms; !rest.empty();) {
    size_t count = 1;
    while (count < std::min(rest.size(), kMostSiblings) && mayJoin(rest[0]) &&
           mayJoin(rest[count]) && areSiblings(rest[0], rest[count]))
      ++count;
    if (count > 1)
      join(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}
