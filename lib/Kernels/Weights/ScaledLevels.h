// Recognises a weight that is computed from small levels and shared scales.

#ifndef BATON_LIB_KERNELS_WEIGHTS_SCALEDLEVELS_H
#define BATON_LIB_KERNELS_WEIGHTS_SCALEDLEVELS_H

#include "Element.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Its values are in the element, and have the types in which they are stored;
/// but a level of 4 bits is an i32.
struct ScaledLevels {
  /// The element's loops are the batch, the depth and the columns.
  static std::optional<ScaledLevels> match(Element &element, Value weight);

  EncodingAttr encoding;
  Value level;
  Value scale;
  Value offset;
  /// If the scales are looked up: the index, and how many there are.
  Value index;
  int64_t groups;
};

/// `value` before it was widened to another type of float.
Value skipWidening(Value value);

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WEIGHTS_SCALEDLEVELS_H
