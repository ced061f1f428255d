// Splits whole tensors among a stage's ranks, and joins their parts.

#include "common/Shards.h"

#include <algorithm>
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

int64_t WeightPart::locate(int64_t local, int index) const {
  return local / each * extent + first +
         std::min(index * each + local % each, used - 1);
}

void baton::copyPart(const Tensor &whole, const WeightPart &how, int index,
                     const Tensor &part, int64_t firstWhole,
                     int64_t firstLocal) {
  const Shape &shape = part.type.shape;
  size_t bytes =
      countBytes(part.type.element, std::span(shape).subspan(how.dim + 1));
  int64_t count = shape[how.dim], pitch = whole.type.shape[how.dim];
  size_t runs = part.type.getBytes() / bytes / count;
  for (size_t run = 0; run < runs; ++run)
    for (int64_t done = 0, length = 0; done < count; done += length) {
      int64_t local = firstLocal + done, within = local % how.each;
      length = std::clamp<int64_t>(how.used - index * how.each - within, 1,
                                   std::min(how.each - within, count - done));
      std::memcpy(part.data.get() + (run * count + done) * bytes,
                  whole.data.get() +
                      (run * pitch + how.locate(local, index) - firstWhole) *
                          bytes,
                  length * bytes);
    }
}
