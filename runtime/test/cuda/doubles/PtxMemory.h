// The memory that one launch sees, which checks each load and store.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_PTXMEMORY_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_PTXMEMORY_H

#include "Gpu.h"
#include "Ptx.h"

#include <unordered_map>

namespace doubles::ptx {

/// Finds accesses that are misaligned or out of bounds, races in shared memory,
/// reads of shared memory that the block has not written, and `ld.global.nc` of
/// bytes that the launch writes. None depends on the order in which threads
/// run.
class LaunchMemory {
public:
  LaunchMemory(const Kernel &kernel, unsigned threads,
               const std::vector<uint64_t> &parameters);

  void startBlock();
  void passBarrier() { ++phase; }
  /// Loads or stores for some lanes of the warp that `first` begins.
  void access(const Site &first, Register *registers, Lanes lanes);
  /// Whether the block has written, or seen, a status other than 0 in pinned
  /// memory. That is how a thread reports a failed check before it leaves.
  bool hasFailedCheck() const { return failedCheck; }

private:
  struct Touch {
    uint32_t phase = 0;
    unsigned thread = 0;
    const Instruction *op = nullptr;
  };
  /// The latest touches of some shared bytes. The readers are two different
  /// threads, so one of them differs from any writer.
  struct Cell {
    Touch write, read, otherRead;
  };
  /// A bit for each byte of 64, for a page of global memory.
  struct Line {
    uint64_t written = 0, cached = 0;
  };
  using Page = std::array<Line, 64>;

  template <typename Element>
  void accessAs(const Site &first, Register *registers, Lanes lanes);
  std::byte *locateVariable(const Site &site, uint64_t address, size_t bytes);
  std::byte *locateGlobal(const Site &site, uint64_t address, size_t bytes);
  void touchShared(const Site &site, const Variable &variable, size_t offset,
                   size_t bytes);
  void touchGlobal(const Site &site, uint64_t address, size_t bytes);

  std::vector<std::byte> fixed, shared, local;
  bool failedCheck = false;

  /// Counts blocks and barriers.
  uint32_t phase = 0;
  uint32_t firstPhaseOfBlock = 0;
  /// A cell is as large as the kernel's smallest access to shared memory.
  int cellShift = 4;
  std::vector<Cell> cells;

  bool hasCachedLoads = false;
  std::unordered_map<uint64_t, Page> pages;
  /// Neighbouring lanes mostly share these.
  std::pair<const uint64_t, Page> *lastPage = nullptr;
  Extent lastAllocation;
};

} // namespace doubles::ptx

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_PTXMEMORY_H
