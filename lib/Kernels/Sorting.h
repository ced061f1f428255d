// Decomposes the ops that rest on sorting.

#ifndef BATON_KERNELS_SORTING_H
#define BATON_KERNELS_SORTING_H

#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/TensorBuilder.h"

namespace mlir::baton {

SmallVector<Value> decompose(TensorBuilder &b, ext::SortOp op);
SmallVector<Value> decompose(TensorBuilder &b, ext::TopkOp op);
SmallVector<Value> decompose(TensorBuilder &b, ext::ScatterOp op);

} // namespace mlir::baton

#endif // BATON_KERNELS_SORTING_H
