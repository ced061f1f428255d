// A GPU's memory and pinned host memory, taken without blocking a run.

#ifndef BATON_RUNTIME_DRIVERS_CUDA_MEMORY_H
#define BATON_RUNTIME_DRIVERS_CUDA_MEMORY_H

#include "drivers/cuda/ComputeQueue.h"

#include <map>
#include <set>

namespace baton::cuda {

/// In a run, what the rehearsal did not foresee is allocated in the order of
/// whichever stream `queue` then points to.
class DeviceMemory final : public Allocator {
public:
  /// `lender` stands in for the driver, unless it is null.
  DeviceMemory(Context &context, ComputeQueue *const &queue, Allocator *lender)
      : context(context), queue(queue), lender(lender) {}
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;
  ~DeviceMemory() override;

  std::byte *allocate(size_t bytes) override;
  std::string describeShortage() const override {
    return cuda::describeShortage();
  }
  /// Only notes it, since a destructor calls this, perhaps after a failure.
  void deallocate(std::byte *data) override { retired.push_back(data); }
  /// Frees as much of that as may be freed now.
  void collect();

private:
  void release(std::byte *data);

  Context &context;
  ComputeQueue *const &queue;
  Allocator *lender;
  std::set<std::byte *> streamOrdered;
  std::vector<std::byte *> retired;
};

std::shared_ptr<std::byte> allocatePinned(Context &context, size_t bytes);

/// Gives pageable memory in a run, or if pinning is refused.
class PinnedMemory final : public Allocator {
public:
  PinnedMemory(Context &context, ComputeQueue *const &queue)
      : context(context), queue(queue) {}

  std::byte *allocate(size_t bytes) override;
  void deallocate(std::byte *data) override;
  bool contains(const std::byte *data) const;

private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    bool retired = false;
  };

  Context &context;
  ComputeQueue *const &queue;
  std::map<const std::byte *, Block> blocks;
  bool wasRefused = false;
};

} // namespace baton::cuda

#endif // BATON_RUNTIME_DRIVERS_CUDA_MEMORY_H
