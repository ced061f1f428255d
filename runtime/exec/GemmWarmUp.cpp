// Loads a GPU's code for the GEMMs that a rehearsal cannot reach.

#include "exec/GemmWarmUp.h"

#include <algorithm>

using namespace baton;

constexpr int64_t kTypicalSize = 64;

static void multiplyScratch(RankServices &rank, Manifest::GemmShape shape) {
  std::replace(shape.begin() + 1, shape.end(), kDynamic, kTypicalSize);
  auto [type, batch, rows, columns, depth] = shape;
  std::vector<Buffer> buffers;
  auto allocate = [&](int64_t height, int64_t width) {
    TensorType room{
        {ElementType::Kind::Float, type == BATON_GEMM_F64 ? 8U : 4U},
        {batch, height, width}};
    buffers.push_back(rank.pool.acquire(room.getBytes()));
    return BatonMatrices{buffers.back().get(), height * width, width};
  };
  rank.accelerator->multiply({type, batch, rows, columns, depth,
                              allocate(rows, depth), allocate(depth, columns),
                              allocate(rows, columns)},
                             {});
}

void baton::warmUpGemms(RankServices &rank) {
  for (const Manifest::GemmShape &shape : rank.manifest.gemms) {
    multiplyScratch(rank, {shape[0], 3, 65, 65, 65});
    multiplyScratch(rank, shape);
  }
  rank.pool.trim();
}
