// A GPU's memory and pinned host memory, taken without blocking a run.

#include "drivers/cuda/Memory.h"
#include "common/Error.h"

#include <bit>
#include <cstdlib>
#include <iostream>
#include <utility>

using namespace baton;
using namespace baton::cuda;

DeviceMemory::~DeviceMemory() {
  if (context.isAbandoned())
    return;
  context.makeCurrent();
  for (std::byte *data : retired)
    release(data);
}

void DeviceMemory::release(std::byte *data) {
  if (lender)
    lender->deallocate(data);
  else
    cuMemFree(toAddress(data));
}

std::byte *DeviceMemory::allocate(size_t bytes) {
  collect();
  if (lender)
    return lender->allocate(bytes);
  CUdeviceptr address = 0;
  CUresult result =
      queue->mayBlock()
          ? cuMemAlloc(&address, bytes)
          : cuMemAllocAsync(&address, bytes, queue->getStream().get());
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return nullptr;
  check(result, "allocate memory");
  auto *data = std::bit_cast<std::byte *>(address);
  if (!queue->mayBlock())
    streamOrdered.insert(data);
  return data;
}

void DeviceMemory::collect() {
  // Compute follows every copy and transfer that has used this memory.
  std::erase_if(retired, [&](std::byte *data) {
    bool ordered = streamOrdered.erase(data) > 0;
    if (!ordered && !queue->mayBlock())
      return false;
    queue->flush();
    if (ordered) {
      cuMemFreeAsync(toAddress(data), queue->getStream().get());
    } else {
      cuStreamSynchronize(queue->getStream().get());
      release(data);
    }
    return true;
  });
}

std::shared_ptr<std::byte> cuda::allocatePinned(Context &context,
                                                size_t bytes) {
  void *data = nullptr;
  CUresult result = cuMemHostAlloc(&data, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    throw Error(Status::RunFailure, "CUDA cannot pin ", bytes,
                " bytes of the host's memory; free some of it");
  check(result, "pin host memory");
  return context.own(static_cast<std::byte *>(data), cuMemFreeHost);
}

std::byte *PinnedMemory::allocate(size_t bytes) {
  if (queue->mayBlock()) {
    std::erase_if(blocks,
                  [](const auto &entry) { return entry.second.retired; });
    void *pinned = nullptr;
    if (cuMemHostAlloc(&pinned, bytes, 0) == CUDA_SUCCESS) {
      auto *data = static_cast<std::byte *>(pinned);
      blocks[data] = {context.own(data, cuMemFreeHost), bytes};
      return data;
    }
    if (!std::exchange(wasRefused, true))
      std::cerr << concat("baton: warning: the driver refused to pin ", bytes,
                          " bytes, so copies go through pageable memory and "
                          "overlap less\n");
  }
  return static_cast<std::byte *>(std::aligned_alloc(64, bytes / 64 * 64 + 64));
}

void PinnedMemory::deallocate(std::byte *data) {
  if (auto block = blocks.find(data); block != blocks.end())
    block->second.retired = true;
  else
    std::free(data);
}

bool PinnedMemory::contains(const std::byte *data) const {
  auto next = blocks.upper_bound(data);
  return next != blocks.begin() &&
         data < std::prev(next)->first + std::prev(next)->second.bytes;
}
