// Where the rows of the batch lie in a tensor.

#ifndef BATON_RUNTIME_EXEC_ROWLAYOUT_H
#define BATON_RUNTIME_EXEC_ROWLAYOUT_H

#include "common/Manifest.h"

namespace baton {

/// A tensor as `runs` x the batch x `rowBytes`.
struct RowLayout {
  RowLayout(const TensorType &type, Manifest::BatchAxis axis, int64_t batch)
      : runs(axis.outer) {
    for (size_t dim = 0; dim < axis.dim; ++dim)
      runs *= type.shape[dim];
    rowBytes = runs * batch == 0 ? 0 : type.getBytes() / (runs * batch);
  }

  size_t runs;
  size_t rowBytes;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_ROWLAYOUT_H
