// Recognises a softmax in an element's code, and bounds the scores that it
// takes.

#ifndef BATON_LIB_KERNELS_SOFTMAX_H
#define BATON_LIB_KERNELS_SOFTMAX_H

#include "Element.h"

namespace mlir::baton {

/// The score of which `weight` is the softmax along `loop`, or null. Roundings
/// between the two are ignored.
Value matchSoftmax(Element &element, Value weight, unsigned loop);

/// An f32 that does not depend on `product`, and that `score` lies near or
/// below if the product is of an ordinary size. Null if that is only 0.
Value boundScore(Element &element, Value score, Value product);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_SOFTMAX_H
