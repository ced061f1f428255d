// Reads torch-mlir's tm_tensor ops as those of baton_ext.

#include "baton/Import/TmTensor.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/TensorBuilder.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::baton;

#include "baton/Import/TmTensorDialect.h.inc"

#include "baton/Import/TmTensorDialect.cpp.inc"

#define GET_OP_CLASSES
#include "baton/Import/TmTensor.h.inc"

#define GET_OP_CLASSES
#include "baton/Import/TmTensor.cpp.inc"

void tm_tensor::TmDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "baton/Import/TmTensor.cpp.inc"
      >();
}

void baton::registerTmTensorSyntax(DialectRegistry &registry) {
  registry.insert<tm_tensor::TmDialect>();
}

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

/// torch-mlir compares floats with one `cmpf`, which leaves NaNs unordered.
/// PyTorch takes them as the greatest.
static void orderNans(Block &body) {
  Operation *yield = body.getTerminator();
  auto test = yield->getOperand(0).getDefiningOp<arith::CmpFOp>();
  if (!test)
    return;
  StringRef name = arith::stringifyCmpFPredicate(test.getPredicate());
  if (name[1] != 'g' && name[1] != 'l')
    return;
  ImplicitLocOpBuilder b(test.getLoc(), yield);
  test.setPredicate(
      *arith::symbolizeCmpFPredicate(("o" + name.drop_front()).str()));
  Value greater = name[1] == 'g' ? test.getLhs() : test.getRhs();
  Value isNan =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, greater, greater);
  yield->setOperand(0, arith::OrIOp::create(b, test, isNan));
}

static Value flatten(TensorBuilder &b, Value tensor) {
  return b.createOrFold<tensor::CollapseShapeOp>(
      tensor, ArrayRef{ReassociationIndices(
                  llvm::to_vector(llvm::seq(getRank(tensor))))});
}

/// For each update, its place in the flattened destination. The dimensions of
/// the updates after the first are the last ones of the destination.
static Value findPlaces(TensorBuilder &b, Value updates, Value indices,
                        Value destination, ArrayRef<int64_t> indexedDims) {
  SmallVector<OpFoldResult> sizes = b.getSizes(destination);
  return b.generate(b.getSizes(updates), b.getIndexType(), [&](ValueRange at) {
    SmallVector<Value> place(sizes.size() + 1 - at.size(), b.index(0));
    llvm::append_range(place, at.drop_front());
    for (auto [column, dim] : llvm::enumerate(indexedDims))
      place[dim] = b.add(place[dim],
                         b.toIndex(b.read(indices, {at[0], b.index(column)})));
    Value flat = b.index(0);
    for (auto [position, size] : llvm::zip(place, sizes)) {
      cf::AssertOp::create(b, b.isBelow(position, b.toValue(size)),
                           "an index is out of range");
      flat = b.add(b.mul(flat, b.toValue(size)), position);
    }
    return flat;
  });
}

static bool isWellFormedScatter(Operation *op, DenseI64ArrayAttr dims) {
  int64_t window = getRank(op->getOperand(0)) - 1;
  int64_t rank = getRank(op->getOperand(2));
  return dims && window >= 0 && window <= rank && rank > 0 &&
         getRank(op->getOperand(1)) == 2 &&
         getElementTypeOrSelf(op->getOperand(1)).isSignlessIntOrIndex() &&
         llvm::all_of(dims.asArrayRef(),
                      [&](int64_t dim) { return dim >= 0 && dim < rank; });
}

/// Null if `op` has a form that torch-mlir does not write.
static Operation *build(TensorBuilder &b, Operation *op, StringRef name) {
  auto has = [&](unsigned operands, unsigned results) {
    return op->getNumOperands() == operands && op->getNumResults() == results;
  };
  OperandRange in = op->getOperands();
  if (name == "attention" && (has(4, 1) || has(5, 1)))
    return ext::AttentionOp::create(b, in.back().getType(), in[0], in[1], in[2],
                                    has(5, 1) ? in[3] : Value(), in.back(),
                                    op->getAttrOfType<FloatAttr>("scale"),
                                    UnitAttr());
  if (auto dims = op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
      name == "scatter" && has(3, 1) && isWellFormedScatter(op, dims)) {
    Value updates = flatten(b, in[0]), destination = flatten(b, in[2]);
    Value places = flatten(b, findPlaces(b, in[0], in[1], in[2], dims));
    return ext::ScatterOp::create(b, destination.getType(), updates, places,
                                  destination, 0);
  }
  auto dimension = op->getAttrOfType<IntegerAttr>("dimension");
  if (!dimension)
    return nullptr;
  if (name == "scan" && has(3, 2) && op->getResult(1).use_empty() &&
      op->getAttr("inclusive") == b.getBoolAttr(true))
    return ext::ScanOp::create(b, in[1].getType(), in[0], in[1], dimension);
  if (name == "sort" && in.size() == op->getNumResults())
    return ext::SortOp::create(b, in.getTypes(), in, dimension);
  if (name == "topk" && has(3, 2))
    return ext::TopkOp::create(b, in[1].getType(), in[2].getType(), in[0],
                               in[1], in[2], dimension);
  return nullptr;
}

static LogicalResult convert(Operation *op) {
  TensorBuilder b(op);
  Operation *made =
      llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) &&
              op->getNumResults() > 0
          ? build(b, op, op->getName().stripDialect())
          : nullptr;
  if (!made || made->getNumRegions() != op->getNumRegions() ||
      !llvm::equal(op->getResultTypes(),
                   op->getOperands().take_back(op->getNumResults()).getTypes()))
    return emitError(op->getLoc())
           << "Baton reads '" << op->getName()
           << "' only as torch-mlir writes it for PyTorch's operators; write "
              "this one with the baton_ext dialect";
  if (op->getNumRegions() == 1 && !op->getRegion(0).empty() &&
      !op->getRegion(0).front().empty()) {
    made->getRegion(0).takeBody(op->getRegion(0));
    Operation &yield = made->getRegion(0).front().back();
    OpBuilder builder(&yield);
    ext::YieldOp::create(builder, yield.getLoc(), yield.getOperands());
    yield.erase();
  }
  if (failed(verify(made, /*verifyRecursively=*/false)))
    return failure();
  if (isa<ext::SortOp, ext::TopkOp>(made))
    orderNans(made->getRegion(0).front());
  SmallVector<Value> results(made->getResults());
  if (isa<ext::ScatterOp>(made)) {
    Value whole = op->getOperand(2);
    results[0] = b.createOrFold<tensor::ExpandShapeOp>(
        whole.getType(), results[0],
        ArrayRef{
            ReassociationIndices(llvm::to_vector(llvm::seq(getRank(whole))))},
        b.getSizes(whole));
  }
  for (auto [old, result] : llvm::zip(op->getResults(), results))
    old.replaceAllUsesWith(result);
  op->erase();
  return success();
}

LogicalResult baton::convertTmTensorOps(ModuleOp module) {
  return failure(module
                     .walk([](Operation *op) -> WalkResult {
                       OperationName name = op->getName();
                       if (name.getDialectNamespace() != "tm_tensor" ||
                           name.stripDialect() == "yield")
                         return WalkResult::advance();
                       return convert(op);
                     })
                     .wasInterrupted());
}
