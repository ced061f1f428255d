// Shorthands for building linalg ops and the index arithmetic in their bodies.

#include "baton/Dialect/TensorBuilder.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::baton;

ResultRange TensorBuilder::loop(ArrayRef<Access> inputs,
                                ArrayRef<Access> outputs, Body body) {
  SmallVector<ArrayRef<AffineExpr>> indices;
  SmallVector<Value> tensors;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs)) {
    indices.push_back(access.indices);
    tensors.push_back(access.tensor);
  }
  SmallVector<AffineMap> maps =
      AffineMap::inferFromExprList(indices, getContext());
  SmallVector<utils::IteratorType> iterators;
  for (unsigned dim : llvm::seq(maps[0].getNumDims()))
    iterators.push_back(
        llvm::all_of(ArrayRef(maps).take_back(outputs.size()),
                     [&](AffineMap map) { return map.isFunctionOfDim(dim); })
            ? utils::IteratorType::parallel
            : utils::IteratorType::reduction);
  ValueRange destinations = ValueRange(tensors).take_back(outputs.size());
  // The op is built with this builder, which is inside it meanwhile.
  return linalg::GenericOp::create(
             *this, destinations.getTypes(),
             ValueRange(tensors).take_front(inputs.size()), destinations, maps,
             iterators,
             [&](OpBuilder &, Location, ValueRange elements) {
               linalg::YieldOp::create(*this, body(elements));
             })
      .getResults();
}

Value TensorBuilder::generate(ArrayRef<OpFoldResult> sizes, Type type,
                              function_ref<Value(ValueRange)> element) {
  return loop({}, {{empty(sizes, type), getLoops(sizes.size())}},
              [&](ValueRange) -> SmallVector<Value> {
                SmallVector<Value> at;
                for (uint64_t dim : llvm::seq(sizes.size()))
                  at.push_back(linalg::IndexOp::create(*this, dim));
                return {element(at)};
              })[0];
}

Value TensorBuilder::fill(ArrayRef<OpFoldResult> sizes, Type type,
                          double value) {
  Value scalar =
      type.isFloat()
          ? real(type, value)
          : arith::ConstantOp::create(*this, getIntegerAttr(type, value));
  return linalg::FillOp::create(*this, scalar, empty(sizes, type)).getResult(0);
}

SmallVector<AffineExpr> TensorBuilder::getLoops(size_t count) {
  return llvm::to_vector(getMultiDimIdentityMap(count).getResults());
}

Value TensorBuilder::read(Value tensor, ValueRange indices) {
  if (isa<MemRefType>(tensor.getType()))
    return memref::LoadOp::create(*this, tensor, indices);
  return tensor::ExtractOp::create(*this, tensor, indices);
}

Value TensorBuilder::apply(Region &body, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &step : body.front().without_terminator())
    clone(step, mapping);
  return mapping.lookupOrDefault(body.front().getTerminator()->getOperand(0));
}
