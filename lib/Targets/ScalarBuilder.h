// Builds arithmetic on scalars, or on vectors of one shape.

#ifndef BATON_LIB_TARGETS_SCALARBUILDER_H
#define BATON_LIB_TARGETS_SCALARBUILDER_H

#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace mlir::baton {

/// Its values have the shape of the op's result, and stand before the op.
class ScalarBuilder : public ImplicitLocOpBuilder {
public:
  ScalarBuilder(Operation *op, OpBuilder &builder)
      : ImplicitLocOpBuilder(op->getLoc(), builder),
        vector(dyn_cast<VectorType>(op->getResultTypes()[0])) {
    setInsertionPoint(op);
  }

  Type shaped(Type element) { return vector ? vector.clone(element) : element; }
  Value splat(TypedAttr value) {
    if (vector)
      value = DenseElementsAttr::get(vector.clone(value.getType()), value);
    return arith::ConstantOp::create(*this, value);
  }
  /// A constant of the type of `other`.
  Value real(Value other, double value) {
    return splat(getFloatAttr(getElementTypeOrSelf(other), value));
  }
  Value bits(uint32_t value) {
    return splat(getIntegerAttr(getI32Type(), APInt(32, value)));
  }
  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return Op::create(*this, operands...);
  }
  Value select(Value condition, Value yes, Value no) {
    return make<arith::SelectOp>(condition, yes, no);
  }
  Value test(arith::CmpFPredicate predicate, Value x, double y) {
    return make<arith::CmpFOp>(predicate, x, real(x, y));
  }
  Value test(arith::CmpIPredicate predicate, Value x, uint32_t y) {
    return make<arith::CmpIOp>(predicate, x, bits(y));
  }

private:
  VectorType vector;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_SCALARBUILDER_H
