// The simulated GPUs that the doubles of the driver, cuBLASLt and NCCL share.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_GPU_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_GPU_H

#include <cstddef>
#include <cstdint>
#include <cuda.h>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace doubles {

struct Work {
  /// Returns false if it cannot finish yet, and is then called again.
  std::function<bool()> step;
  /// Whether it waits for another GPU.
  bool isTransfer = false;
  uint64_t order = 0;
};

} // namespace doubles

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUctx_st {
  int ordinal = 0;
  int streamsMade = 0;
  CUstream legacy = nullptr;
  /// The threads that are in a run: from their first transfer or graph until
  /// they synchronise an idle stream, open the GPU or destroy a stream.
  std::set<std::thread::id> running;
  std::set<uint64_t> loadedGemms;
  std::thread::id ncclThread;
};

struct CUstream_st {
  CUctx_st *context = nullptr;
  /// Among its context's, in the order in which they were made.
  int number = 0;
  /// How strongly the scheduler prefers it.
  unsigned favour = 1;
  /// With one hardware queue, a GPU's work runs in the order of its issue.
  bool isSerial = false;
  std::deque<doubles::Work> queue;
  std::optional<std::vector<doubles::Work>> captured;
};
// NOLINTEND(readability-identifier-naming)

namespace doubles {

constexpr int kBreachStatus = 70;

/// Says which rule the caller has broken, and ends the process.
[[noreturn]] void breach(const std::string &rule);

/// The environment's BATON_DOUBLE_<name>.
int64_t getSetting(const char *name, int64_t otherwise);
/// Whether BATON_DOUBLE_FAULTS names this.
bool hasFault(std::string_view name);
/// Adds a line to the file that BATON_DOUBLE_LOG names.
void log(std::string_view line);

/// Everything below needs it held.
std::unique_lock<std::recursive_mutex> lock();
/// From 0 to `count` - 1, as BATON_DOUBLE_SEED decides.
uint64_t draw(uint64_t count);

CUctx_st *&getCurrentContext();
CUctx_st &requireContext();
bool hasPendingTransfer(const CUctx_st &context);
/// Both are about the calling thread and the current context.
void beginRun();
void endRun();
/// Notes a call that may block the host until the whole GPU is idle.
void block(const std::string &call);

CUstream createStream();
void destroyStream(CUstream stream);
/// Nothing runs sooner than the scheduler likes.
void enqueue(CUstream stream, Work work);
void enqueue(CUstream stream, std::function<void()> work);
/// Runs some of the work that streams and events allow, or none.
void advance();

size_t getTotalBytes();
size_t getUsedBytes();
/// Filled with poison, at an address that the host cannot use and that is never
/// given out again. Returns 0 past BATON_DOUBLE_MEMORY bytes.
CUdeviceptr allocateDevice(size_t bytes, bool usable);
void makeUsable(CUdeviceptr address);
void *allocatePinned(size_t bytes);
void release(CUdeviceptr address);

struct Extent {
  bool holds(CUdeviceptr start, size_t count) const {
    return count <= bytes.size() && start - address <= bytes.size() - count;
  }

  CUdeviceptr address = 0;
  /// None while it is not usable.
  std::span<std::byte> bytes;
};
/// The last live allocation that starts at or before `address`, if any.
Extent findExtent(CUdeviceptr address);
/// Where the bytes really are. They must lie within one live allocation.
std::byte *resolve(CUdeviceptr address, size_t bytes);

inline std::byte *resolve(const void *address, size_t bytes) {
  return resolve(reinterpret_cast<CUdeviceptr>(address), bytes);
}

} // namespace doubles

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_GPU_H
