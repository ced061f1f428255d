// Runs a kernel's warps one at a time, each until it must wait for the others.

#include "PtxMemory.h"

#include <algorithm>
#include <cfenv>

using namespace doubles;
using namespace doubles::ptx;
using Kind = Instruction::Kind;

namespace {
struct Warp {
  Lanes findLanesAt(uint32_t position) const {
    Lanes lanes = 0;
    forEach(kAllLanes, [&](unsigned lane) {
      lanes |= Lanes{at[lane] == position} << lane;
    });
    return lanes;
  }
  uint32_t findEarliest(Lanes lanes) const {
    uint32_t position = UINT32_MAX;
    forEach(lanes,
            [&](unsigned lane) { position = std::min(position, at[lane]); });
    return position;
  }
  void move(Lanes lanes, uint32_t position) {
    forEach(lanes, [&](unsigned lane) { at[lane] = position; });
  }
  /// Those of `lanes` that the instruction's guard lets through.
  Lanes guard(const Instruction &op, Lanes lanes) const {
    if (op.guard == kTrueSlot)
      return lanes;
    Lanes set = 0;
    forEach(kAllLanes, [&](unsigned lane) {
      set |= static_cast<Lanes>(registers[op.guard][lane] & 1) << lane;
    });
    return lanes & (op.guardNegated ? ~set : set);
  }

  unsigned firstThread = 0;
  std::vector<Register> registers;
  /// Each lane's next instruction, or where it waits or has returned.
  std::array<uint32_t, kWarp> at{};
};

class Launch {
public:
  Launch(const Kernel &kernel, unsigned blocks, unsigned threads,
         const std::vector<uint64_t> &parameters);

  void runBlock(unsigned number);

private:
  void execute(Warp &warp, const Instruction &op, Lanes lanes);
  void runWarp(Warp &warp);
  Site locate(unsigned thread) const;
  bool passBarrier();

  const Kernel &kernel;
  LaunchMemory memory;
  std::vector<Warp> warps;
  unsigned block = 0;
};
} // namespace

void Site::fail(const std::string &problem) const {
  breach("in kernel " + kernel.name + ", thread " + std::to_string(thread) +
         " of block " + std::to_string(block) + " at `" + op.text + "` " +
         problem);
}

Launch::Launch(const Kernel &kernel, unsigned blocks, unsigned threads,
               const std::vector<uint64_t> &parameters)
    : kernel(kernel), memory(kernel, threads, parameters),
      warps(threads / kWarp) {
  for (Warp &warp : warps) {
    warp.firstThread = (&warp - warps.data()) * kWarp;
    warp.registers.reserve(kernel.initialRegisters.size());
    for (uint64_t value : kernel.initialRegisters)
      warp.registers.emplace_back().fill(value);
    warp.registers[kThreadCountSlot].fill(threads);
    warp.registers[kBlockCountSlot].fill(blocks);
    forEach(kAllLanes, [&](unsigned lane) {
      warp.registers[kLaneSlot][lane] = lane;
      warp.registers[kThreadSlot][lane] = warp.firstThread + lane;
    });
  }
}

static void moveParts(const Instruction &op, Register *registers, Lanes lanes) {
  auto count = static_cast<unsigned>(op.operands.size() - 1);
  Type part{'b', op.type.bits / count};
  bool packs = op.kind == Kind::Pack;
  Register &whole = registers[op.operands[packs ? 0 : count]];
  for (unsigned i = 0; i < count; ++i) {
    Register &piece = registers[op.operands[i + packs]];
    unsigned shift = i * part.bits;
    forEach(lanes, [&](unsigned lane) {
      if (packs)
        whole[lane] = (i ? whole[lane] : 0) | part.extend(piece[lane]) << shift;
      else
        piece[lane] = whole[lane] >> shift;
    });
  }
}

void Launch::execute(Warp &warp, const Instruction &op, Lanes lanes) {
  Register *registers = warp.registers.data();
  if (op.kind == Kind::Load || op.kind == Kind::Store)
    return memory.access({kernel, block, warp.firstThread, op}, registers,
                         lanes);
  if (op.kind != Kind::Compute)
    return moveParts(op, registers, lanes);
  if (op.rounding != FE_TONEAREST)
    std::fesetround(op.rounding);
  op.operation(op, registers, lanes);
  if (op.rounding != FE_TONEAREST)
    std::fesetround(FE_TONEAREST);
}

static Lanes getMembers(const Warp &warp, const Instruction &shuffle,
                        unsigned lane) {
  return warp.registers[shuffle.operands[4]][lane];
}

/// Shuffles among those `waiting` lanes whose members are all there, and
/// returns them.
static Lanes shuffle(Warp &warp, const Instruction &op, Lanes waiting) {
  Register offered = warp.registers[op.operands[1]];
  bool up = op.has("up"), down = op.has("down"), crosses = op.has("bfly");
  Lanes done = 0;
  forEach(waiting, [&](unsigned lane) {
    Lanes members = getMembers(warp, op, lane);
    if (members & ~waiting || !(members >> lane & 1))
      return;
    int self = static_cast<int>(lane);
    int step = static_cast<int>(warp.registers[op.operands[2]][lane] & 31);
    int limits = static_cast<int>(warp.registers[op.operands[3]][lane]);
    int segment = limits >> 8 & 31;
    int bound = (self & segment) | (limits & 31 & ~segment);
    int source = up        ? self - step
                 : down    ? self + step
                 : crosses ? self ^ step
                           : (self & segment) | (step & ~segment);
    bool inRange = up ? source >= bound : source <= bound;
    source = inRange ? source : self;
    warp.registers[op.operands[0]][lane] =
        members >> source & 1 ? offered[source] : UINT64_MAX;
    warp.registers[op.secondResult][lane] = inRange;
    ++warp.at[lane];
    done |= Lanes{1} << lane;
  });
  return done;
}

/// Lanes at the same instruction run together. The earliest go first, so that
/// those that a branch has parted meet again.
void Launch::runWarp(Warp &warp) {
  for (Lanes ready = kAllLanes; ready;) {
    uint32_t position = warp.findEarliest(ready);
    Lanes lanes = warp.findLanesAt(position) & ready;
    uint32_t meeting = warp.findEarliest(ready & ~lanes);
    const Instruction *op = &kernel.instructions[position];
    for (; op->kind < Kind::Branch && position != meeting; ++op, ++position)
      execute(warp, *op, warp.guard(*op, lanes));
    if (position == meeting) {
      warp.move(lanes, position);
      continue;
    }
    Lanes taken = warp.guard(*op, lanes);
    warp.move(lanes & ~taken, position + 1);
    warp.move(taken, op->kind == Kind::Branch ? op->offset : position);
    if (op->kind != Kind::Branch)
      ready &= ~taken;
    if (op->kind == Kind::Shuffle)
      ready |= shuffle(warp, *op, warp.findLanesAt(position) & ~ready);
  }
}

Site Launch::locate(unsigned thread) const {
  return {kernel, block, thread,
          kernel.instructions[warps[thread / kWarp].at[thread % kWarp]]};
}

/// Once no thread can run, all must have returned or be at the same barrier.
/// Returns whether there is more to run.
bool Launch::passBarrier() {
  unsigned threads = warps.size() * kWarp;
  auto findThread = [&](auto matches) {
    unsigned thread = 0;
    while (thread < threads && !matches(locate(thread)))
      ++thread;
    return thread;
  };
  auto findAt = [&](Kind kind) {
    return findThread([&](const Site &site) { return site.op.kind == kind; });
  };
  unsigned waiter = findAt(Kind::Shuffle);
  bool shuffles = waiter < threads;
  waiter = shuffles ? waiter : findAt(Kind::Barrier);
  if (waiter == threads)
    return false;
  Site site = locate(waiter);
  Lanes members =
      shuffles ? getMembers(warps[waiter / kWarp], site.op, waiter % kWarp) : 0;
  if (shuffles && !(members >> waiter % kWarp & 1))
    site.fail("is not in its own mask");
  unsigned absent = findThread([&](const Site &other) {
    return &other.op != &site.op &&
           (!shuffles || (other.thread / kWarp == waiter / kWarp &&
                          members >> other.thread % kWarp & 1));
  });
  if (absent < threads || shuffles) {
    // A GPU goes on without threads that have left, and the host discards what
    // a kernel computes after a failed check.
    if (memory.hasFailedCheck())
      return false;
    site.fail(absent == threads
                  ? "names threads whose masks differ from its own"
                  : "waits for thread " + std::to_string(absent) +
                        ", which is at `" + locate(absent).op.text + "`");
  }
  for (Warp &warp : warps)
    warp.move(kAllLanes, warp.at[0] + 1);
  memory.passBarrier();
  return true;
}

void Launch::runBlock(unsigned number) {
  block = number;
  memory.startBlock();
  for (Warp &warp : warps) {
    warp.registers[kBlockSlot].fill(block);
    warp.move(kAllLanes, 0);
  }
  do {
    for (size_t i = 0, first = draw(warps.size()); i < warps.size(); ++i)
      runWarp(warps[(first + i) % warps.size()]);
  } while (passBarrier());
}

void ptx::run(const Kernel &kernel, unsigned blocks, unsigned threads,
              const std::vector<uint64_t> &parameters) {
  if (threads % kWarp != 0)
    breach("only whole warps are simulated");
  Launch launch(kernel, blocks, threads, parameters);
  for (uint64_t i = 0, first = draw(blocks); i < blocks; ++i)
    launch.runBlock((first + i) % blocks);
}
