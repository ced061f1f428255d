// Shorthands for building linalg ops and the index arithmetic in their bodies.

#ifndef BATON_DIALECT_TENSORBUILDER_H
#define BATON_DIALECT_TENSORBUILDER_H

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::baton {

class TensorBuilder : public ImplicitLocOpBuilder {
public:
  /// Builds ahead of `op`, at its location.
  explicit TensorBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}
  /// Builds nowhere yet.
  explicit TensorBuilder(Location loc)
      : ImplicitLocOpBuilder(loc, loc.getContext()) {}

  struct Access {
    Value tensor;
    SmallVector<AffineExpr> indices;
  };
  using Body = function_ref<SmallVector<Value>(ValueRange)>;

  /// A linalg.generic, in which a loop is a reduction if an output lacks it.
  /// `body` is given the elements of the inputs and then of the outputs.
  ResultRange loop(ArrayRef<Access> inputs, ArrayRef<Access> outputs,
                   Body body);
  /// `element` is given the indices.
  Value generate(ArrayRef<OpFoldResult> sizes, Type type,
                 function_ref<Value(ValueRange)> element);
  Value fill(ArrayRef<OpFoldResult> sizes, Type type, double value);
  Value empty(ArrayRef<OpFoldResult> sizes, Type type) {
    return tensor::EmptyOp::create(*this, sizes, type);
  }
  /// The first `count` loops, in order.
  SmallVector<AffineExpr> getLoops(size_t count);
  SmallVector<OpFoldResult> getSizes(Value tensor) {
    return tensor::getMixedSizes(*this, getLoc(), tensor);
  }
  /// Copies an op's body here, and gives what it yields.
  Value apply(Region &body, ValueRange arguments);

  Value index(int64_t n) { return arith::ConstantIndexOp::create(*this, n); }
  Value real(Type type, double value) {
    return arith::ConstantOp::create(*this, getFloatAttr(type, value));
  }
  Value toValue(OpFoldResult size) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), size);
  }
  Value toIndex(Value integer) {
    return getValueOrCreateCastToIndexLike(*this, getLoc(), getIndexType(),
                                           integer);
  }
  Value convert(Value value, Type type) {
    return convertScalarToDtype(*this, getLoc(), value, type, false);
  }
  /// From a tensor or a buffer.
  Value read(Value tensor, ValueRange indices);
  Value add(Value x, Value y) {
    return ArithBuilder(*this, getLoc()).add(x, y);
  }
  Value sub(Value x, Value y) {
    return ArithBuilder(*this, getLoc()).sub(x, y);
  }
  Value mul(Value x, Value y) {
    return ArithBuilder(*this, getLoc()).mul(x, y);
  }
  Value select(Value condition, Value x, Value y) {
    return arith::SelectOp::create(*this, condition, x, y);
  }
  /// These two are unsigned, so that a negative index is too large.
  Value min(Value x, Value y) { return arith::MinUIOp::create(*this, x, y); }
  Value isBelow(Value x, Value y) {
    return arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, x, y);
  }
};

} // namespace mlir::baton

#endif // BATON_DIALECT_TENSORBUILDER_H
