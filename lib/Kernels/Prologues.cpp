// Moves the elementwise op that makes a GEMM's lhs into it.

#include "Groups.h"
#include "LoopSpace.h"
#include "Matrices.h"
#include "baton/Analysis/Cost.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Transfers.h"

using namespace mlir;
using namespace mlir::baton;

/// The kernel keeps the factors of a block of rows on its stack.
constexpr int64_t kMostRowBytes = 4 << 10, kMostWholeBytes = 1 << 20;
/// In flops for each element. Every thread that shares a block repeats them.
constexpr double kMostCost = 32;

static bool fitsOnStack(GemmOp gemm) {
  int64_t rows = gemm.getLhs().getType().getDimSize(1);
  if (gemm.getDepth() <= 0)
    return false;
  int64_t bytes = gemm.getDepth() * getElementBytes(gemm.getFactorType());
  return bytes <= kMostRowBytes ||
         (rows > 0 && rows <= kMostWholeBytes / bytes);
}

static bool isPlainMap(linalg::GenericOp op) {
  return op.getNumResults() == 1 && op.getNumReductionLoops() == 0 &&
         op.getIndexingMapsArray().back().isIdentity() &&
         op.getRegionOutputArgs()[0].use_empty() && isMemoryEffectFree(op) &&
         !containsAny(
             op, llvm::IsaPred<linalg::IndexOp, tensor::ExtractOp, AcrossOp>);
}

/// Making matrices of a slice could take a copy.
static bool isDense(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return isa<RankedTensorType>(tensor.getType()) &&
         !tensor.getDefiningOp<tensor::ExtractSliceOp>();
}

void baton::takePrologue(GemmOp gemm) {
  if (!gemm.getResult() || gemm.getPrologue() || gemm.getLibrary() ||
      gemm.getWindows() || !fitsOnStack(gemm) ||
      llvm::count(gemm->getOperands(), gemm.getLhs()) > 1)
    return;
  auto [writer, factors, labels] = MatrixWriter(gemm.getLhsMutable());
  auto op = dyn_cast_if_present<linalg::GenericOp>(writer);
  if (!op || !isPlainMap(op) || !isInOneStep(op, gemm) ||
      estimateBodyCost(*op.getBody()) > kMostCost ||
      dependsOnlyOnWeights(factors))
    return;
  // The first of these has all of lhs's dimensions, and takes its place.
  SmallVector<std::pair<OpOperand *, Labels>> inputs;
  auto countLabels = [](const Labels &some) {
    return std::ssize(some) - llvm::count(some, kUnitLabel);
  };
  for (OpOperand *input : op.getDpsInputOperands()) {
    Access access{input->get(),
                  Indices(op.getMatchingIndexingMap(input).getResults())};
    std::optional<Labels> own =
        isDense(access.tensor) ? labelInput(access, labels) : std::nullopt;
    if (!own)
      return;
    bool isWhole = countLabels(*own) == countLabels(labels);
    inputs.insert(isWhole ? inputs.begin() : inputs.end(), {input, *own});
  }
  if (inputs.empty() || countLabels(inputs[0].second) != countLabels(labels))
    return;

  TensorBuilder b(gemm);
  SmallVector<Value> matrices;
  for (auto &[input, own] : inputs)
    matrices.push_back(toMatrices(b, input->get(), own));
  if (getShape(matrices[0]) != getShape(gemm.getLhs()))
    return;
  SmallVector<Value> extras = gemm.getExtras();
  extras.insert(extras.end() - std::ssize(gemm.getEpilogueInputs()),
                matrices.begin() + 1, matrices.end());
  auto fused =
      GemmOp::create(b, gemm.getResult().getType(), matrices[0], gemm.getRhs(),
                     gemm.getOut(), extras, gemm.getBodies().size() + 1);
  fused.getProperties() = gemm.getProperties();
  fused.setPrologue(true);
  if (gemm.getEpilogueBody())
    fused.getBodies().back().takeBody(gemm.getBodies().back());
  Block *body = b.createBlock(&fused.getBodies().front());
  SmallVector<Value> elements(op.getBody()->getArguments());
  for (auto &[input, own] : inputs)
    elements[input->getOperandNumber()] =
        body->addArgument(getElementTypeOrSelf(input->get()), b.getLoc());
  KernelYieldOp::create(b, b.apply(op.getRegion(), elements));
  gemm->replaceAllUsesWith(fused);
}
