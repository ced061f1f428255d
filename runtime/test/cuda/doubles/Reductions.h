// The arithmetic of NCCL's reductions.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_REDUCTIONS_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_REDUCTIONS_H

#include <cstddef>
#include <nccl.h>

namespace doubles {

size_t getBytes(ncclDataType_t type);
/// `terms` holds one block of `count` elements for each of the `ranks`.
void reduceBlocks(const std::byte *terms, int ranks, std::byte *total,
                  size_t count, ncclDataType_t type, ncclRedOp_t op);

} // namespace doubles

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_REDUCTIONS_H
