// Runs a kernel's threads one at a time, each until it must wait for others.

#include "Gpu.h"
#include "Ptx.h"

#include <algorithm>
#include <cstring>
#include <span>

using namespace doubles;
using namespace doubles::ptx;
using Kind = Instruction::Kind;

constexpr size_t kWarp = 32;

namespace {
struct Thread {
  std::vector<uint64_t> registers;
  std::vector<uint8_t> local;
  /// The next to run, or where the thread waits or has returned.
  const Instruction *at = nullptr;
};

class Launch {
public:
  Launch(const Kernel &kernel, unsigned threadCount,
         std::vector<uint64_t> parameters)
      : kernel(kernel), parameters(std::move(parameters)),
        constants(kernel.constants),
        threads(threadCount, {kernel.initialRegisters,
                              std::vector<uint8_t>(kernel.localBytes)}) {}

  void runBlock(unsigned block);

private:
  std::byte *locate(Thread &thread, uint64_t address, size_t bytes);
  void access(Thread &thread, const Instruction &op);
  void runUntilWaiting(Thread &thread);
  bool runWarp(std::span<Thread> warp);

  const Kernel &kernel;
  std::vector<uint64_t> parameters;
  std::vector<uint8_t> constants;
  std::vector<uint8_t> shared;
  std::vector<Thread> threads;
};
} // namespace

std::byte *Launch::locate(Thread &thread, uint64_t address, size_t bytes) {
  if (address % bytes != 0)
    breach("a kernel's access is misaligned");
  auto within = [&](auto &memory) {
    std::span<std::byte> all = std::as_writable_bytes(std::span(memory));
    size_t offset = address << 8 >> 8;
    if (offset + bytes > all.size())
      breach("a kernel reaches outside its own memory");
    return &all[offset];
  };
  switch (static_cast<Space>(address >> 56)) {
  case Space::Parameter:
    return within(parameters);
  case Space::Shared:
    return within(shared);
  case Space::Local:
    return within(thread.local);
  case Space::Constant:
    return within(constants);
  }
  return resolve(address, bytes);
}

void Launch::access(Thread &thread, const Instruction &op) {
  bool loads = op.kind == Kind::Load;
  size_t count = op.operands.size() - 1;
  size_t bytes = op.type.bits / 8;
  std::byte *data = locate(
      thread, thread.registers[op.operands[loads ? count : 0]] + op.offset,
      count * bytes);
  for (size_t i = 0; i < count; ++i, data += bytes) {
    uint64_t &value = thread.registers[op.operands[loads ? i : i + 1]];
    if (loads) {
      std::memcpy(&value, data, bytes);
      value = op.type.extend(value);
    } else if (bytes == 4) {
      // The host polls a word like this for a failed check.
      __atomic_store_n(reinterpret_cast<uint32_t *>(data), value,
                       __ATOMIC_RELAXED);
    } else {
      std::memcpy(data, &value, bytes);
    }
  }
}

static void moveParts(const Instruction &op, uint64_t *registers) {
  auto count = static_cast<unsigned>(op.operands.size() - 1);
  Type part{'b', op.type.bits / count};
  uint64_t whole = op.kind == Kind::Pack ? 0 : registers[op.operands[count]];
  for (unsigned i = 0; i < count; ++i) {
    if (op.kind == Kind::Pack)
      whole |= part.extend(registers[op.operands[i + 1]]) << i * part.bits;
    else
      registers[op.operands[i]] = whole >> i * part.bits;
  }
  if (op.kind == Kind::Pack)
    registers[op.operands[0]] = whole;
}

void Launch::runUntilWaiting(Thread &thread) {
  uint64_t *registers = thread.registers.data();
  for (;;) {
    const Instruction &op = *thread.at++;
    if ((registers[op.guard] & 1) == op.guardNegated)
      continue;
    switch (op.kind) {
    case Kind::Compute:
      registers[op.operands[0]] = op.operation(op, registers);
      break;
    case Kind::Load:
    case Kind::Store:
      access(thread, op);
      break;
    case Kind::Pack:
    case Kind::Unpack:
      moveParts(op, registers);
      break;
    case Kind::Branch:
      thread.at = &kernel.instructions[op.offset];
      break;
    case Kind::Shuffle:
    case Kind::Barrier:
    case Kind::Return:
      thread.at = &op;
      return;
    }
  }
}

/// Runs the warp to its next barrier, and returns false if it has ended
/// instead.
bool Launch::runWarp(std::span<Thread> warp) {
  auto countAt = [&](Kind kind) {
    return std::ranges::count(warp, kind,
                              [](Thread &lane) { return lane.at->kind; });
  };
  for (;;) {
    size_t flip = draw(2) * (warp.size() - 1);
    for (size_t lane = 0; lane < warp.size(); ++lane)
      runUntilWaiting(warp[lane ^ flip]);
    if (countAt(Kind::Shuffle) == 0)
      return countAt(Kind::Barrier) > 0;
    if (countAt(Kind::Barrier) > 0)
      breach("a warp is split between a shuffle and a barrier");
    std::array<uint64_t, kWarp> offered{};
    for (size_t lane = 0; lane < kWarp; ++lane)
      offered[lane] = warp[lane].at->kind == Kind::Shuffle
                          ? warp[lane].registers[warp[lane].at->operands[1]]
                          : UINT64_MAX;
    for (size_t lane = 0; lane < kWarp; ++lane) {
      auto &[registers, local, at] = warp[lane];
      if (at->kind != Kind::Shuffle)
        continue;
      // Its last operands are the lanes' bound, and the mask of its members.
      if (!at->has("bfly") ||
          static_cast<uint32_t>(registers[at->operands[3]]) != kWarp - 1 ||
          static_cast<uint32_t>(registers[at->operands[4]]) != UINT32_MAX)
        breach("only butterfly shuffles of a whole warp are simulated");
      registers[at->operands[0]] =
          offered[(lane ^ registers[at->operands[2]]) % kWarp];
      ++at;
    }
  }
}

void Launch::runBlock(unsigned block) {
  shared.assign(kernel.sharedBytes, 0xff);
  for (Thread &thread : threads) {
    thread.registers[kThreadSlot] = &thread - threads.data();
    thread.registers[kBlockSlot] = block;
    thread.at = kernel.instructions.data();
  }
  size_t warps = threads.size() / kWarp;
  for (bool atBarrier = true; atBarrier;) {
    atBarrier = false;
    for (size_t i = 0, first = draw(warps); i < warps; ++i)
      atBarrier |= runWarp({&threads[(first + i) % warps * kWarp], kWarp});
    for (Thread &thread : threads)
      thread.at += thread.at->kind == Kind::Barrier;
  }
}

void ptx::run(const Kernel &kernel, unsigned blocks, unsigned threads,
              std::vector<uint64_t> parameters) {
  if (threads % kWarp != 0)
    breach("only whole warps are simulated");
  Launch launch(kernel, threads, std::move(parameters));
  for (uint64_t i = 0, first = draw(blocks); i < blocks; ++i)
    launch.runBlock((first + i) % blocks);
}
