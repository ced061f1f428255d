// Loads a GPU's code for the GEMMs that a rehearsal cannot reach.

#include "exec/GemmWarmUp.h"

#include <algorithm>

using namespace baton;

constexpr int64_t kTypicalSize = 64;
constexpr int64_t kLayoutFlags = BATON_PRODUCT_LHS_TRANSPOSED |
                                 BATON_PRODUCT_RHS_TRANSPOSED |
                                 BATON_PRODUCT_NARROW;

static void multiplyScratch(RankServices &rank, Manifest::GemmShape shape) {
  std::ranges::replace(shape, kDynamic, kTypicalSize);
  auto [type, batch, rows, columns, depth, flags] = shape;
  std::vector<Buffer> buffers;
  auto allocate = [&](int64_t height, int64_t width, bool isTransposed) {
    TensorType room{
        {ElementType::Kind::Float, type == BATON_GEMM_F64 ? 8U : 4U},
        {batch, height, width}};
    buffers.push_back(rank.pool.acquire(room.getBytes()));
    return BatonMatrices{buffers.back().get(), height * width,
                         isTransposed ? height : width};
  };
  BatonMatrices out = allocate(rows, columns, false);
  rank.accelerator->multiply(
      {{type, batch, rows, columns, depth,
        allocate(rows, depth, flags & BATON_PRODUCT_LHS_TRANSPOSED),
        allocate(depth, columns, flags & BATON_PRODUCT_RHS_TRANSPOSED), out},
       flags,
       allocate(1, columns, false).data,
       out},
      {});
}

void baton::warmUpGemms(RankServices &rank) {
  for (const Manifest::GemmShape &shape : rank.manifest.gemms) {
    for (int64_t flags : {shape[5] & kLayoutFlags, shape[5]})
      multiplyScratch(rank, {shape[0], 3, 65, 65, 65, flags});
    multiplyScratch(rank, shape);
  }
  rank.pool.trim();
}
