// Carries out and checks a launch's loads and stores.

#include "PtxMemory.h"

#include <algorithm>
#include <cstring>
#include <sstream>

using namespace doubles;
using namespace doubles::ptx;
using Kind = Instruction::Kind;

static size_t countBytes(const Instruction &op) {
  return (op.operands.size() - 1) * op.type.bits / 8;
}

LaunchMemory::LaunchMemory(const Kernel &kernel, unsigned threads,
                           const std::vector<uint64_t> &parameters)
    : fixed(kernel.initialStorage[Variable::Fixed]),
      shared(kernel.initialStorage[Variable::Shared]),
      local(kernel.initialStorage[Variable::Local].size() * threads,
            std::byte{0xff}) {
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Variable &parameter = kernel.variables[kernel.firstParameter + i];
    std::memcpy(&fixed[parameter.start], &parameters[i], parameter.bytes);
  }
  for (const Instruction &op : kernel.instructions) {
    if (op.kind != Kind::Load && op.kind != Kind::Store)
      continue;
    hasCachedLoads |= op.has("nc");
    if (!op.has("global") && !op.has("param") && !op.has("local"))
      cellShift = std::min(cellShift, std::countr_zero(countBytes(op)));
  }
  cells.resize(shared.size() >> cellShift);
}

void LaunchMemory::startBlock() {
  firstPhaseOfBlock = ++phase;
  failedCheck = false;
}

/// Not inlined, since building the message would slow every access.
template <typename... Parts>
[[noreturn, gnu::noinline]] static void failAt(const Site &site, size_t offset,
                                               const Parts &...parts) {
  std::ostringstream message;
  message << (site.op.kind == Kind::Load ? "reads " : "writes ")
          << countBytes(site.op) << " bytes at offset "
          << static_cast<int64_t>(offset) << " of ";
  (message << ... << parts);
  site.fail(message.str());
}

void LaunchMemory::touchShared(const Site &site, const Variable &variable,
                               size_t offset, size_t bytes) {
  auto checkAgainst = [&](const Touch &other) {
    if (other.phase == phase && other.thread != site.thread)
      failAt(site, offset, variable.name, ", in a race with thread ",
             other.thread, " at `", other.op->text, "`");
  };
  Touch touch{phase, site.thread, &site.op};
  size_t start = variable.start + offset;
  size_t first = start >> cellShift, last = (start + bytes - 1) >> cellShift;
  for (Cell &cell : std::span(&cells[first], last - first + 1)) {
    if (site.op.kind == Kind::Store) {
      for (const Touch *other : {&cell.write, &cell.read, &cell.otherRead})
        checkAgainst(*other);
      cell.write = touch;
    } else if (cell.otherRead.phase != phase) {
      // Once two threads have read it, a third can show nothing new.
      checkAgainst(cell.write);
      if (cell.write.phase < firstPhaseOfBlock)
        failAt(site, offset, variable.name,
               ", which the block has not written");
      if (cell.read.phase != phase)
        cell.read = touch;
      else if (cell.read.thread != site.thread)
        cell.otherRead = touch;
    }
  }
}

std::byte *LaunchMemory::locateVariable(const Site &site, uint64_t address,
                                        size_t bytes) {
  const Variable &variable =
      site.kernel
          .variables[(address - Variable::kFirstAddress) / Variable::kSpacing];
  size_t offset = address - variable.address;
  if (offset >= variable.bytes || bytes > variable.bytes - offset)
    failAt(site, offset, variable.name, ", which has ", variable.bytes);
  size_t start = variable.start + offset;
  if (variable.space == Variable::Fixed)
    return &fixed[start];
  if (variable.space == Variable::Local)
    return &local[start +
                  site.thread *
                      site.kernel.initialStorage[Variable::Local].size()];
  touchShared(site, variable, offset, bytes);
  return &shared[start];
}

void LaunchMemory::touchGlobal(const Site &site, uint64_t address,
                               size_t bytes) {
  if (!lastPage || lastPage->first != address / 4096)
    lastPage = &*pages.try_emplace(address / 4096).first;
  Line &line = lastPage->second[address / 64 % 64];
  (site.op.kind == Kind::Store ? line.written : line.cached) |=
      ((uint64_t{1} << bytes) - 1) << address % 64;
  if (line.written & line.cached)
    failAt(site, address - lastAllocation.address,
           "an allocation, which the launch both writes and reads with "
           "ld.global.nc");
}

std::byte *LaunchMemory::locateGlobal(const Site &site, uint64_t address,
                                      size_t bytes) {
  if (!lastAllocation.holds(address, bytes)) {
    lastAllocation = findExtent(address);
    if (!lastAllocation.holds(address, bytes))
      failAt(site, address - lastAllocation.address,
             "the allocation before, which has ", lastAllocation.bytes.size(),
             ": they are not in live device or pinned memory");
  }
  return &lastAllocation.bytes[address - lastAllocation.address];
}

template <typename Element>
[[gnu::flatten]] void LaunchMemory::accessAs(const Site &first,
                                             Register *registers, Lanes lanes) {
  const Instruction &op = first.op;
  bool loads = op.kind == Kind::Load;
  bool isTracked = hasCachedLoads && (!loads || op.has("nc"));
  size_t count = op.operands.size() - 1;
  size_t bytes = count * sizeof(Element);
  const Register &base = registers[op.operands[loads ? count : 0]];
  const Slot *values = &op.operands[loads ? 0 : 1];
  uint64_t variablesSpan = first.kernel.variables.size() * Variable::kSpacing;
  Type type{op.type.kind, 8 * sizeof(Element)};
  int64_t offset = op.offset;
  for (; lanes; lanes &= lanes - 1) {
    unsigned lane = std::countr_zero(lanes);
    Site site{first.kernel, first.block, first.thread + lane, op};
    uint64_t address = base[lane] + offset;
    if (address & (bytes - 1))
      site.fail("is misaligned: its address is " +
                std::to_string(address % bytes) + " past a multiple of " +
                std::to_string(bytes));
    bool isGlobal = address - Variable::kFirstAddress >= variablesSpan;
    std::byte *data = isGlobal ? locateGlobal(site, address, bytes)
                               : locateVariable(site, address, bytes);
    if (isGlobal && isTracked)
      touchGlobal(site, address, bytes);
    // Atomic, since the host polls the status of a failed check.
    auto *elements = reinterpret_cast<Element *>(data);
    for (size_t i = 0; i < count; ++i) {
      uint64_t &value = registers[values[i]][lane];
      if (loads)
        value = type.extend(__atomic_load_n(elements + i, __ATOMIC_RELAXED));
      else
        __atomic_store_n(elements + i, value, __ATOMIC_RELAXED);
    }
    // Only pinned memory is where the GPU's address says.
    if (reinterpret_cast<uint64_t>(data) == address)
      failedCheck |= static_cast<Element>(registers[values[0]][lane]) != 0;
  }
}

void LaunchMemory::access(const Site &first, Register *registers, Lanes lanes) {
  switch (first.op.type.bits) {
  case 8:
    return accessAs<uint8_t>(first, registers, lanes);
  case 16:
    return accessAs<uint16_t>(first, registers, lanes);
  case 32:
    return accessAs<uint32_t>(first, registers, lanes);
  default:
    return accessAs<uint64_t>(first, registers, lanes);
  }
}
