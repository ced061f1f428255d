// Makes lookups in a weight read its panels, so that it is stored only once.

#include "Weights/Tables.h"
#include "baton/Analysis/Failures.h"
#include "baton/Analysis/HostTarget.h"
#include "baton/Analysis/Weights.h"

using namespace mlir;
using namespace mlir::baton;

/// A warp reads one row of a panel.
constexpr int64_t kGpuWidth = 32;

int64_t baton::chooseWidth(const HostTarget *target, Type sumType,
                           int64_t columns) {
  return target ? target->choosePanelWidth(sumType, columns) : kGpuWidth;
}

TensorBuilder baton::buildAfter(Value value) {
  TensorBuilder b(value.getLoc());
  b.setInsertionPointAfterValue(value);
  return b;
}

bool baton::isMadeInEachRun(tensor::ExtractOp read) {
  Operation *op = read->getParentOfType<linalg::GenericOp>();
  op = op ? op : read;
  return op->getNumResults() == 0 || !dependsOnlyOnWeights(op->getResult(0));
}

void Tables::add(Value tensor, const Panels &panels, ArrayRef<unsigned> dims) {
  tables.try_emplace(tensor, Table{panels, SmallVector<unsigned>(dims)});
}

void Tables::packIfScaled(Value tensor, const HostTarget *target) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (!type.hasStaticShape() || type.getNumElements() == 0 ||
      (type.getRank() != 2 && type.getRank() != 3) ||
      !dependsOnlyOnWeights(tensor))
    return;
  WeightMatrix matrix(tensor);
  if (!matrix.hasScales())
    return;
  TensorBuilder b = buildAfter(tensor);
  int64_t width = chooseWidth(target, b.getF32Type(), matrix.getSizes()[2]);
  add(tensor, matrix.pack(b, width, /*inPairs=*/false),
      ArrayRef<unsigned>{0, 2, 1}.take_back(type.getRank()));
}

void Tables::redirectLookups(Operation *root, const HostTarget *target) {
  SmallVector<tensor::ExtractOp> reads;
  root->walk([&](tensor::ExtractOp read) {
    if (read.getType().isFloat() && isMadeInEachRun(read))
      reads.push_back(read);
  });
  for (tensor::ExtractOp read : reads) {
    if (!tables.contains(read.getTensor()))
      packIfScaled(read.getTensor(), target);
    const std::optional<Table> &table = tables[read.getTensor()];
    if (!table)
      continue;
    TensorBuilder b(read);
    SmallVector<Value> at(3, b.index(0));
    // A place in the padding has to fail like any other outside the table.
    for (auto [dim, index] : llvm::zip(table->dims, read.getIndices()))
      if (int64_t size = table->panels.sizes[dim]; isSurelyInside(index, size))
        at[dim] = index;
      else
        at[dim] = b.select(b.isBelow(index, b.index(size)), index, b.index(-1));
    read.replaceAllUsesWith(
        b.convert(table->panels.read(b, at[0], at[1], at[2]), read.getType()));
    read.erase();
  }
}
