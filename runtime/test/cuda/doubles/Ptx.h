// Runs a kernel's PTX on the CPU: the part of PTX that LLVM and libdevice use.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace doubles::ptx {

struct Type {
  /// 'b' for bits, 'u', 's', 'f', or 'h' for bf16. A predicate is one bit.
  char kind = 'b';
  unsigned bits = 64;

  bool isFloat() const { return kind == 'f' || kind == 'h'; }
  /// Its bits of `value`, with the sign extended if it has one.
  uint64_t extend(uint64_t value) const {
    uint64_t high = value << (64 - bits);
    return kind == 's' ? static_cast<int64_t>(high) >> (64 - bits)
                       : high >> (64 - bits);
  }
};

constexpr unsigned kWarp = 32;
/// Its value in each lane of a warp. Bits past its type's are arbitrary.
using Register = std::array<uint64_t, kWarp>;
/// A bit for each lane.
using Lanes = uint32_t;
constexpr Lanes kAllLanes = UINT32_MAX;

template <typename Visit>
void forEach(Lanes lanes, Visit visit) {
  if (lanes == kAllLanes)
    for (unsigned lane = 0; lane < kWarp; ++lane)
      visit(lane);
  else
    for (; lanes; lanes &= lanes - 1)
      visit(static_cast<unsigned>(std::countr_zero(lanes)));
}

/// An index into a warp's registers. Constants have registers too.
using Slot = uint32_t;
enum : Slot {
  kThreadSlot,
  kLaneSlot,
  kBlockSlot,
  kThreadCountSlot,
  kBlockCountSlot,
  kCarrySlot,
  kUnusedSlot,
  kTrueSlot
};

struct Instruction;
/// Computes the destination from the other operands.
using Operation = void (*)(const Instruction &, Register *, Lanes);

struct Instruction {
  /// From `Branch` on, they may part a warp's lanes or make them wait.
  enum class Kind : uint8_t {
    Compute,
    Load,
    Store,
    Pack,
    Unpack,
    Branch,
    Shuffle,
    Barrier,
    Return
  };

  bool has(std::string_view modifier) const;

  Kind kind = Kind::Compute;
  Operation operation = nullptr;
  /// Of one element, if it works on a pair or a vector.
  Type type;
  /// Of a conversion's source.
  Type sourceType;
  /// Whether a register holds two 16-bit elements.
  bool onPairs = false;
  bool saturates = false;
  bool rectifies = false;
  /// One of <cfenv>'s modes.
  int rounding = 0;
  /// Which of less, equal, greater and unordered pass a comparison, from bit 0.
  unsigned passing = 0;
  Slot guard = kTrueSlot;
  bool guardNegated = false;
  /// The predicate after a '|'.
  Slot secondResult = kUnusedSlot;
  /// The others as written, with a vector's elements and without offsets.
  std::vector<Slot> operands;
  /// An address's offset, or a branch's target.
  int64_t offset = 0;
  std::string name;
  std::vector<std::string> modifiers;
  std::string text;
};

/// Anything with a name and an address. Their addresses lie far apart, so that
/// no index leads from one into another.
struct Variable {
  /// Parameters and constants are `Fixed`.
  enum Space : uint8_t { Fixed, Shared, Local };
  static constexpr uint64_t kFirstAddress = uint64_t{0x70} << 56;
  static constexpr uint64_t kSpacing = uint64_t{1} << 40;

  std::string name;
  Space space = Fixed;
  uint64_t address = 0;
  /// Where it lies in its space's storage.
  size_t start = 0;
  size_t bytes = 0;
};

struct Kernel {
  std::string name;
  std::vector<size_t> parameterBytes;
  /// Among the variables.
  size_t firstParameter = 0;
  std::vector<Instruction> instructions;
  std::vector<uint64_t> initialRegisters;
  std::vector<Variable> variables;
  std::array<std::vector<std::byte>, 3> initialStorage;
};

struct Module {
  int architecture = 0;
  std::map<std::string, Kernel> kernels;
};

Module parse(std::string_view text);
/// Null if there is no such arithmetic.
Operation findOperation(const Instruction &instruction);
/// Runs blocks and warps in a seeded order. What PTX leaves undefined is a
/// breach: see PtxMemory.h for accesses, and PtxExecutor.cpp for waits.
void run(const Kernel &kernel, unsigned blocks, unsigned threads,
         const std::vector<uint64_t> &parameters);

/// One thread at one instruction.
struct Site {
  [[noreturn]] void fail(const std::string &problem) const;

  const Kernel &kernel;
  unsigned block;
  unsigned thread;
  const Instruction &op;
};

float decodeHalf(Type type, uint64_t bits);

} // namespace doubles::ptx

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H
