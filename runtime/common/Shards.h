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

} // namespace baton

#endif // BATON_RUNTIME_COMMON_SHARDS_H
