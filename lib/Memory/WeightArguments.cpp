// Turns the weights that a function reads into its arguments.

#include "WeightArguments.h"
#include "baton/Analysis/Weights.h"
#include "baton/Dialect/Program.h"
#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::baton;

void baton::passInlineWeights(func::FuncOp function) {
  DenseMap<Attribute, Value> arguments;
  function.walk([&](ml_program::GlobalLoadConstOp load) {
    Value &argument = arguments[load.getGlobal()];
    if (!argument) {
      NamedAttribute name(attr::kInline, load.getGlobal().getRootReference());
      (void)function.insertArgument(
          function.getNumArguments(), load.getType(),
          DictionaryAttr::get(function.getContext(), name), load.getLoc());
      argument = function.getArguments().back();
    }
    load.replaceAllUsesWith(argument);
    load.erase();
  });
}

void baton::passOnlyUsedRows(func::FuncOp function) {
  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> parts;
  function.walk([&](tensor::ExtractSliceOp slice) {
    auto weight = dyn_cast<BlockArgument>(slice.getSource());
    RankedTensorType type = slice.getSourceType();
    if (!weight || !isStoredWeight(weight) || type.getRank() == 0 ||
        !type.hasStaticShape() || slice.isDynamicOffset(0) ||
        slice.isDynamicSize(0) || slice.getStaticStrides()[0] != 1 ||
        slice.getStaticSize(0) == type.getDimSize(0))
      return;
    SmallVector<int64_t> offsets(slice.getStaticOffsets());
    SmallVector<int64_t> shape(type.getShape());
    int64_t first = std::exchange(offsets[0], 0);
    int64_t total = std::exchange(shape[0], slice.getStaticSize(0));
    Value &part = parts[{weight, first, shape[0]}];
    if (!part) {
      NamedAttrList source(function.getArgAttrDict(weight.getArgNumber()));
      source.set(attr::kRows,
                 RowsAttr::get(function.getContext(), first, total));
      (void)function.insertArgument(
          function.getNumArguments(), type.clone(shape),
          source.getDictionary(function.getContext()), weight.getLoc());
      part = function.getArguments().back();
    }
    slice.getSourceMutable().set(part);
    slice.setStaticOffsets(offsets);
    if (slice.getType() == part.getType() &&
        llvm::all_of(slice.getMixedOffsets(), isZeroInteger) &&
        slice.hasUnitStride()) {
      slice.replaceAllUsesWith(part);
      slice.erase();
    }
  });
  eraseUnusedArguments(function);
}
