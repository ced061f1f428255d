// Splits whole tensors among a stage's ranks, and joins their parts.

#include "common/Shards.h"

#include <cstring>

using namespace baton;

/// Calls `visit` with the offsets and the size of each contiguous run of a
/// part.
static void forEachRun(const TensorType &whole, size_t dim, int index,
                       int width, auto visit) {
  size_t runs = 1;
  for (size_t outer = 0; outer < dim; ++outer)
    runs *= whole.shape[outer];
  size_t bytes = runs == 0 ? 0 : whole.getBytes() / runs / width;
  for (size_t run = 0; run < runs && bytes > 0; ++run)
    visit((run * width + index) * bytes, run * bytes, bytes);
}

TensorType baton::getWholeType(TensorType part, ShardDim dim, int width) {
  if (dim && part.shape[*dim] != kDynamic)
    part.shape[*dim] *= width;
  return part;
}

Tensor baton::takeShard(const Tensor &whole, ShardDim dim, int index,
                        int width) {
  if (!dim || width == 1)
    return whole;
  TensorType type = whole.type;
  type.shape[*dim] /= width;
  if (*dim == 0)
    return {type, {whole.data, whole.data.get() + index * type.getBytes()}};
  Tensor part = Tensor::allocate(type);
  getShard(whole, *dim, index, width, part.data.get());
  return part;
}

void baton::getShard(const Tensor &whole, size_t dim, int index, int width,
                     std::byte *part) {
  forEachRun(whole.type, dim, index, width,
             [&](size_t from, size_t to, size_t bytes) {
               std::memcpy(part + to, whole.data.get() + from, bytes);
             });
}

void baton::putShard(const Tensor &whole, size_t dim, int index, int width,
                     const std::byte *part) {
  forEachRun(whole.type, dim, index, width,
             [&](size_t to, size_t from, size_t bytes) {
               std::memcpy(whole.data.get() + to, part + from, bytes);
             });
}
