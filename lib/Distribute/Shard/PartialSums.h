// Adds up what the ranks have summed apart, where that moves the fewest bytes.

#ifndef BATON_LIB_DISTRIBUTE_SHARD_PARTIALSUMS_H
#define BATON_LIB_DISTRIBUTE_SHARD_PARTIALSUMS_H

#include "mlir/IR/Block.h"

namespace mlir::baton::shard {

/// Each value stands for the sum of what the ranks have. It maps to whether at
/// most one rank has anything but zero in each element.
using PartialSums = DenseMap<Value, bool>;

/// An all-reduce waits for as long as the ops that follow are linear, if they
/// make the tensor smaller or add it to another.
void placeAllReduces(Block &block, PartialSums sums);

} // namespace mlir::baton::shard

#endif // BATON_LIB_DISTRIBUTE_SHARD_PARTIALSUMS_H
