// Moves a bias, an addend, an activation and a rounding into a GPU's product.

#include "Libraries/Libraries.h"
#include "LoopSpace.h"
#include "Matrices.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Kernels/Contraction.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
/// An input of the reader that the library can add.
struct Term {
  Value tensor;
  Labels labels;
};

/// The first steps of the reader's body, up to `value`.
struct Finish {
  Value value;
  std::optional<Term> bias, addend;
  bool relu = false, gelu = false;
};

class FinishMatcher {
public:
  FinishMatcher(GemmOp gemm, const MatrixReader &reader, OpOperand &sums)
      : gemm(gemm), reader(reader), op(cast<linalg::GenericOp>(reader.op)),
        sums(sums), type(gemm.getFactorType()) {}

  /// The longest that ends in the factors' type.
  std::optional<Finish> match();
  void rewrite(const Finish &finish);

private:
  bool isCast(Operation *step) const;
  Value skipCasts(Value value) const;
  SmallVector<Operation *> findUsers(Value value) const;
  bool endsRounded(Value value) const;
  bool matchTerm(Finish &finish);
  bool matchActivation(Finish &finish);

  GemmOp gemm;
  const MatrixReader &reader;
  linalg::GenericOp op;
  OpOperand &sums;
  Type type;
};
} // namespace

/// Whether `step` converts between the sums' type and the factors'.
bool FinishMatcher::isCast(Operation *step) const {
  return isa_and_present<arith::ExtFOp, arith::TruncFOp>(step) &&
         llvm::all_of(
             std::array{step->getOperandTypes()[0], step->getResultTypes()[0]},
             [&](Type own) { return own == type || own.isF32(); });
}

Value FinishMatcher::skipCasts(Value value) const {
  while (isCast(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// One for each use, past such casts.
SmallVector<Operation *> FinishMatcher::findUsers(Value value) const {
  SmallVector<Operation *> users;
  for (Operation *user : value.getUsers())
    if (isCast(user))
      users.append(findUsers(user->getResult(0)));
    else
      users.push_back(user);
  return users;
}

bool FinishMatcher::endsRounded(Value value) const {
  return value.getType() == type ||
         llvm::all_of(value.getUsers(),
                      [&](Operation *user) { return isCast(user); });
}

bool FinishMatcher::matchTerm(Finish &finish) {
  SmallVector<Operation *> users = findUsers(finish.value);
  if (users.size() != 1 || !isa<arith::AddFOp>(users[0]) ||
      users[0]->getBlock() != op.getBody())
    return false;
  Operation *add = users[0];
  auto element = dyn_cast<BlockArgument>(skipCasts(
      add->getOperand(skipCasts(add->getOperand(0)) == finish.value)));
  if (!element || element.getOwner() != op.getBody() ||
      element.getType() != type)
    return false;
  OpOperand *input = op.getMatchingOpOperand(element);
  AffineMap toSums = op.getMatchingIndexingMap(&sums);
  if (op.isDpsInit(input) || op.isScalar(input) ||
      !toSums.isProjectedPermutation(/*allowZeroInResults=*/true) ||
      readsRepeatedly(op, sums))
    return false;
  AffineMap fromSums = op.getMatchingIndexingMap(input).compose(
      inverseAndBroadcastProjectedPermutation(toSums));
  std::optional<Labels> labels =
      labelInput({input->get(), Indices(fromSums.getResults())}, reader.labels);
  if (!labels)
    return false;
  auto has = [&](int label) {
    return llvm::is_contained(*labels, label) ||
           getShape(gemm.getOut())[label] == 1;
  };
  bool isBias = has(2) && !llvm::is_contained(*labels, 0) &&
                !llvm::is_contained(*labels, 1);
  if (isBias && !finish.bias)
    finish.bias = {input->get(), *labels};
  else if (has(0) && has(1) && has(2) && !finish.addend)
    finish.addend = {input->get(), *labels};
  else
    return false;
  finish.value = add->getResult(0);
  return true;
}

/// Whether all that follows from `x` before `result` serves only that.
static bool isClosed(Value x, Value result) {
  SetVector<Value> inner;
  inner.insert(x);
  for (size_t i = 0; i < inner.size(); ++i)
    for (Operation *user : Value(inner[i]).getUsers()) {
      if (user->getNumResults() != 1 || user->getBlock() != x.getParentBlock())
        return false;
      if (user->getResult(0) != result)
        inner.insert(user->getResult(0));
    }
  return true;
}

bool FinishMatcher::matchActivation(Finish &finish) {
  for (Operation &step : op.getBody()->without_terminator()) {
    finish.relu = isa<arith::MaximumFOp>(step) &&
                  skipCasts(step.getOperand(0)) == finish.value &&
                  matchPattern(step.getOperand(1), m_AnyZeroFloat());
    finish.gelu = isa<arith::MulFOp, arith::AddFOp>(step) &&
                  isGelu(step.getResult(0), finish.value);
    if ((finish.relu || finish.gelu) &&
        isClosed(finish.value, step.getResult(0))) {
      finish.value = step.getResult(0);
      return true;
    }
  }
  return false;
}

std::optional<Finish> FinishMatcher::match() {
  Finish finish{op.getMatchingBlockArgument(&sums), {}, {}};
  std::optional<Finish> best;
  auto keep = [&] {
    if (endsRounded(finish.value))
      best = finish;
  };
  if (type.isFloat(16))
    keep();
  // The product moves down to its reader, where the terms are at hand.
  if (hasSkewedRows(gemm) || !isInOneStep(gemm, op))
    return best;
  while (matchTerm(finish))
    keep();
  // The library's tanh is too rough for f32, and its ReLU may drop a NaN.
  if (type.isFloat(16) && matchActivation(finish))
    keep();
  return best;
}

void FinishMatcher::rewrite(const Finish &finish) {
  TensorBuilder b(finish.bias || finish.addend ? op : gemm);
  b.setLoc(gemm.getLoc());
  SmallVector<Value> extras = gemm.getExtras();
  for (const std::optional<Term> &term : {finish.bias, finish.addend})
    if (term)
      extras.push_back(toMatrices(b, term->tensor, term->labels));
  Value out = b.empty(b.getSizes(gemm.getOut()), type);
  auto made = GemmOp::create(b, out.getType(), gemm.getLhs(), gemm.getRhs(),
                             out, extras);
  made.getProperties() = gemm.getProperties();
  made.setLibraryAttr(LibraryProductAttr::get(
      b.getContext(), gemm.isLhsTransposed(), finish.bias.has_value(),
      finish.addend.has_value(), finish.relu, finish.gelu));
  b.setInsertionPoint(op);
  sums.set(copyReshapes(b, reader.tensor, gemm.getResult(), made.getResult()));

  Block *body = op.getBody();
  unsigned number = sums.getOperandNumber();
  Value element = body->insertArgument(number, type, b.getLoc());
  Value last = finish.value;
  if (last.getType() == type)
    last.replaceAllUsesWith(element);
  for (Operation *rounding : last.getUsers())
    rounding->getResult(0).replaceAllUsesWith(element);
  for (Operation &step : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&step))
      step.erase();
  body->eraseArgument(number + 1);
}

void baton::takeFinish(GemmOp gemm) {
  if (!gemm.getLibrary() || !gemm.getEpilogueInputs().empty() ||
      !getElementTypeOrSelf(gemm.getOut()).isF32())
    return;
  MatrixReader reader(gemm.getResult());
  auto op = dyn_cast_if_present<linalg::GenericOp>(reader.op);
  if (!op || op->getBlock() != gemm->getBlock() || op.getNumResults() == 0 ||
      llvm::count(op->getOperands(), reader.tensor) != 1 ||
      !llvm::is_contained(op.getInputs(), reader.tensor) ||
      dependsOnlyOnWeights(reader.tensor) !=
          dependsOnlyOnWeights(op.getResult(0)))
    return;
  OpOperand &sums = *llvm::find_if(op->getOpOperands(), [&](OpOperand &use) {
    return use.get() == reader.tensor;
  });
  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&sums).getResults(),
                 getShape(reader.tensor)))
    if (size != 1 && !isa<AffineDimExpr>(index))
      return;
  FinishMatcher matcher(gemm, reader, sums);
  if (std::optional<Finish> finish = matcher.match())
    matcher.rewrite(*finish);
}
