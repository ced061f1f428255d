// Makes an op that works on a part of an axis state the sizes of that part.

#ifndef BATON_LIB_DISTRIBUTE_LOCALSIZES_H
#define BATON_LIB_DISTRIBUTE_LOCALSIZES_H

#include "baton/Analysis/Axis.h"

namespace mlir::baton {

/// Brings an op's size operands in line with its new types. `getSize` builds
/// the size of the dimension that has an axis, and is asked only where that is
/// `?`.
void setLocalSizes(Operation *op, const OpAxes &axes,
                   function_ref<Value(const Axis &)> getSize);

} // namespace mlir::baton

#endif // BATON_LIB_DISTRIBUTE_LOCALSIZES_H
