// The arithmetic of NCCL's reductions.

#include "Reductions.h"
#include "Gpu.h"

#include <algorithm>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using namespace doubles;

/// Calls `visit` with an element, and a value of the type to compute in.
static auto withType(ncclDataType_t type, auto visit) {
  switch (type) {
  case ncclInt8:
    return visit(int8_t{}, int64_t{});
  case ncclInt32:
    return visit(int32_t{}, int64_t{});
  case ncclInt64:
    return visit(int64_t{}, __int128_t{});
  case ncclFloat16:
    return visit(__half{}, float{});
  case ncclBfloat16:
    return visit(__nv_bfloat16{}, float{});
  case ncclFloat32:
    return visit(float{}, float{});
  case ncclFloat64:
    return visit(double{}, double{});
  default:
    breach("this NCCL type is not simulated");
  }
}

size_t doubles::getBytes(ncclDataType_t type) {
  return withType(type, [](auto element, auto) { return sizeof element; });
}

void doubles::reduceBlocks(const std::byte *terms, int ranks, std::byte *total,
                           size_t count, ncclDataType_t type, ncclRedOp_t op) {
  withType(type, [&]<typename Element, typename Wide>(Element, Wide) {
    const auto *in = reinterpret_cast<const Element *>(terms);
    for (size_t i = 0; i < count; ++i) {
      Wide value = in[i]; // NOLINT(bugprone-signed-char-misuse)
      for (int rank = 1; rank < ranks; ++rank) {
        Wide term = in[rank * count + i]; // NOLINT(bugprone-signed-char-misuse)
        // As NCCL does, this rounds at each rank and lets a number beat a NaN.
        if (op == ncclSum)
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): it is a number.
          value = static_cast<Element>(
              value + term); // NOLINT(bugprone-signed-char-misuse)
        else if (value != value ||
                 (op == ncclMax ? value < term : term < value))
          value = term;
      }
      reinterpret_cast<Element *>(total)[i] = static_cast<Element>(value);
    }
  });
}
