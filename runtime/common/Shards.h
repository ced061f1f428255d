// Splits whole tensors among a stage's ranks, and joins their parts.

#ifndef BATON_RUNTIME_COMMON_SHARDS_H
#define BATON_RUNTIME_COMMON_SHARDS_H

#include "common/Tensor.h"

namespace baton {

/// The dimension that a tensor is sharded along, if it is.
using ShardDim = std::optional<size_t>;

/// The type of `width` parts together.
TensorType getWholeType(TensorType part, ShardDim dim, int width);
/// `width` divides that dimension of `whole`.
Tensor takeShard(const Tensor &whole, ShardDim dim, int index, int width);
/// Copies a part out of its place, or into it.
void getShard(const Tensor &whole, size_t dim, int index, int width,
              std::byte *part);
void putShard(const Tensor &whole, size_t dim, int index, int width,
              const std::byte *part);

/// Dimension `dim` of a weight is `outer` stretches of `extent` elements. In
/// each, the ranks take `each` in turn, of the `used` ones from the `first` on.
/// Beyond those, the last is repeated.
struct WeightPart {
  int64_t dim, outer, extent, first, used, each;

  /// Where the element `local` of the rank `index` lies in the dimension.
  int64_t locate(int64_t local, int index) const;
};

/// Fills `part` with the elements of `whole` that the rank `index` has, from
/// its `firstLocal` on. Along the dimension, `whole` starts at `firstWhole`.
void copyPart(const Tensor &whole, const WeightPart &how, int index,
              const Tensor &part, int64_t firstWhole, int64_t firstLocal);

} // namespace baton

#endif // BATON_RUNTIME_COMMON_SHARDS_H
