// Bounds an integer by the ops, on scalars and on tensors, that make it.

#ifndef BATON_LIB_KERNELS_WEIGHTS_INTEGERRANGE_H
#define BATON_LIB_KERNELS_WEIGHTS_INTEGERRANGE_H

#include "Element.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace mlir::baton {

/// `value` is an integer or a tensor of them, in the program or in `element`.
ConstantIntRanges findIntegerRange(Value value,
                                   const Element *element = nullptr);

/// Whether so many bits, with a sign, hold `value`.
bool fitsInBits(Value value, unsigned bits, const Element *element = nullptr);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WEIGHTS_INTEGERRANGE_H
