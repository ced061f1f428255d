// The simulated GPUs' memory, which checks every access.

#include "Gpu.h"

#include <map>
#include <sstream>

using namespace doubles;

/// A NaN in every float type, and -1 as an index.
constexpr std::byte kPoison{0xff};
constexpr CUdeviceptr kFirstDeviceAddress = CUdeviceptr{1} << 62;
constexpr size_t kAlignment = 256;

namespace {
struct Allocation {
  std::vector<std::byte> bytes;
  bool usable = true;
};

struct Memory {
  std::map<CUdeviceptr, Allocation> allocations;
  CUdeviceptr next = kFirstDeviceAddress;
  size_t deviceBytes = 0;
};
} // namespace

static Memory &getMemory() {
  static auto *memory = new Memory;
  return *memory;
}

size_t doubles::getTotalBytes() {
  return getSetting("MEMORY", int64_t{8} << 30);
}

size_t doubles::getUsedBytes() { return getMemory().deviceBytes; }

CUdeviceptr doubles::allocateDevice(size_t bytes, bool usable) {
  Memory &memory = getMemory();
  if (memory.deviceBytes + bytes > getTotalBytes())
    return 0;
  CUdeviceptr address = memory.next;
  memory.next += (bytes / kAlignment + 16) * kAlignment;
  memory.deviceBytes += bytes;
  memory.allocations[address] = {std::vector(bytes, kPoison), usable};
  return address;
}

void doubles::makeUsable(CUdeviceptr address) {
  getMemory().allocations.at(address).usable = true;
}

void *doubles::allocatePinned(size_t bytes) {
  std::vector storage(bytes, kPoison);
  void *data = storage.data();
  getMemory().allocations[reinterpret_cast<CUdeviceptr>(data)] = {
      std::move(storage)};
  return data;
}

void doubles::release(CUdeviceptr address) {
  Memory &memory = getMemory();
  auto found = memory.allocations.find(address);
  if (found == memory.allocations.end())
    breach("what is freed is not an allocation");
  if (address >= kFirstDeviceAddress)
    memory.deviceBytes -= found->second.bytes.size();
  memory.allocations.erase(found);
}

Extent doubles::findExtent(CUdeviceptr address) {
  auto &allocations = getMemory().allocations;
  auto next = allocations.upper_bound(address);
  if (next == allocations.begin())
    return {};
  auto &[start, allocation] = *std::prev(next);
  return allocation.usable ? Extent{start, allocation.bytes}
                           : Extent{start, {}};
}

std::byte *doubles::resolve(CUdeviceptr address, size_t bytes) {
  if (Extent extent = findExtent(address);
      extent.bytes.data() && extent.holds(address, bytes))
    return extent.bytes.data() + (address - extent.address);
  std::ostringstream message;
  message << bytes << " bytes at 0x" << std::hex << address
          << " are not in live device or pinned memory";
  breach(message.str());
}
