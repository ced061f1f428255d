// Moves the elementwise op that follows a GEMM into it.

#include "Element.h"
#include "Groups.h"
#include "Matrices.h"
#include "Weights/ScaledLevels.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
class EpilogueBuilder {
public:
  /// `op` reads the GEMM's result as `sums`, whose dimensions have `labels`.
  EpilogueBuilder(linalg::GenericOp op, Value sums, Labels labels)
      : op(op), sums(sums), labels(std::move(labels)), b(op),
        element(op.getLoc(), LoopSpace(op.getContext(), getShape(sums)),
                [op](Operation *other) { return other == op; }) {}

  bool match();
  Value build(GemmOp gemm);

private:
  void computeColumnsOnce();

  linalg::GenericOp op;
  Value sums;
  Labels labels;
  TensorBuilder b;
  Element element;
  Value sum, result;
  /// The element's other values that the epilogue takes, and their matrices.
  llvm::MapVector<Value, Value> inputs;
};
} // namespace

bool EpilogueBuilder::match() {
  if (op.getNumResults() != 1 || op.getNumReductionLoops() > 0 ||
      getShape(op.getResult(0)) != getShape(sums) ||
      containsAny(op, llvm::IsaPred<linalg::IndexOp, tensor::ExtractOp>))
    return false;
  Indices counters = element.getSpace().getCounters(labels.size());
  result = element.trace({op.getResult(0), counters});
  for (Value read : element.findReads(result)) {
    const Access &access = *element.getRead(read);
    if (access.tensor == sums ? access.indices != counters
                              : !labelInput(access, labels))
      return false;
    sum = access.tensor == sums ? read : sum;
  }
  return sum != Value();
}

/// What follows from weights that have only columns, such as the factor of a
/// batch norm, becomes an input, which is then computed at load.
void EpilogueBuilder::computeColumnsOnce() {
  auto isOfColumns = [&](Value value) {
    SmallVector<Value> reads = element.findReads(value);
    return !reads.empty() && llvm::all_of(reads, [&](Value read) {
      return read != sum && dependsOnlyOnWeights(inputs[read]) &&
             getShape(inputs[read]).take_front(2).equals({1, 1});
    });
  };
  for (Value value : element.findSlice(result, isOfColumns)) {
    if (!isOfColumns(value) || element.getRead(skipWidening(value)) ||
        !value.getType().isFloat())
      continue;
    SmallVector<Value> reads = element.findReads(value);
    SmallVector<Access> parts;
    SmallVector<OpFoldResult> sizes(3, b.getIndexAttr(1));
    for (Value read : reads) {
      Access &part = parts.emplace_back(inputs[read], b.getLoops(3));
      if (getShape(part.tensor)[2] == 1)
        part.indices[2] = b.getAffineConstantExpr(0);
      else
        sizes = b.getSizes(part.tensor);
    }
    Value columns =
        b.loop(parts, {{b.empty(sizes, value.getType()), b.getLoops(3)}},
               [&](ValueRange in) {
                 IRMapping mapping;
                 mapping.map(reads, in);
                 return element.emit(b, value, mapping);
               })[0];
    inputs[value] = columns;
  }
}

Value EpilogueBuilder::build(GemmOp gemm) {
  for (Value read : element.findReads(result))
    if (const Access &access = *element.getRead(read); read != sum)
      inputs[read] = toMatrices(b, access.tensor, *labelInput(access, labels));
  computeColumnsOnce();
  SetVector<Value> needed = element.findSlice(
      result, [&](Value value) { return inputs.contains(value); });
  inputs.remove_if([&](auto &input) { return !needed.contains(input.first); });

  SmallVector<Value> extras = gemm.getExtras();
  llvm::append_range(extras, inputs.values());
  Value out = b.empty(b.getSizes(gemm.getOut()), result.getType());
  auto fused = GemmOp::create(b, gemm.getLoc(), out.getType(), gemm.getLhs(),
                              gemm.getRhs(), out, extras, /*bodies=*/1);
  fused.getProperties() = gemm.getProperties();
  Block *body = b.createBlock(&fused.getBodies().front());
  IRMapping mapping;
  mapping.map(sum, body->addArgument(sum.getType(), b.getLoc()));
  for (Value input : inputs.keys())
    mapping.map(input, body->addArgument(input.getType(), b.getLoc()));
  KernelYieldOp::create(b, element.emit(b, result, mapping));
  b.setInsertionPointAfter(fused);
  return fromMatrices(b, fused.getResult(), labels,
                      b.getSizes(op.getOutputs()[0]));
}

void baton::takeEpilogue(GemmOp gemm) {
  if (!gemm.getResult() || !gemm.getBodies().empty() || gemm.getLibrary())
    return;
  auto [reader, sums, labels] = MatrixReader(gemm.getResult());
  auto op = dyn_cast_if_present<linalg::GenericOp>(reader);
  if (!op || op.getNumResults() != 1 || !isInOneStep(gemm, op) ||
      dependsOnlyOnWeights(sums) != dependsOnlyOnWeights(op.getResult(0)))
    return;
  if (EpilogueBuilder builder(op, sums, labels); builder.match())
    op.getResult(0).replaceAllUsesWith(builder.build(gemm));
}
