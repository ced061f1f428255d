// Runs a kernel's PTX on the CPU: the part of PTX that LLVM and libdevice use.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H

#include <array>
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

/// An index into a thread's registers. Constants have registers too.
using Slot = uint32_t;
constexpr Slot kThreadSlot = 0;
constexpr Slot kBlockSlot = 1;
constexpr Slot kCarrySlot = 2;
constexpr Slot kTrueSlot = 3;

/// What is not a GPU's global memory has one of these in its address's top
/// byte.
enum class Space : uint8_t { Parameter = 0x70, Shared, Local, Constant };

struct Instruction;
/// Computes the destination from the other operands.
using Operation = uint64_t (*)(const Instruction &, uint64_t *registers);

struct Instruction {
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
  std::string name;
  std::vector<std::string> modifiers;
  Type type;
  /// Of a conversion's source.
  Type sourceType;
  /// One of <cfenv>'s modes.
  int rounding = 0;
  Slot guard = kTrueSlot;
  bool guardNegated = false;
  /// As written, with a vector's elements and without addresses' offsets.
  std::vector<Slot> operands;
  /// An address's offset, or a branch's target.
  int64_t offset = 0;
};

struct Kernel {
  std::vector<size_t> parameterBytes;
  std::vector<Instruction> instructions;
  std::vector<uint64_t> initialRegisters;
  size_t sharedBytes = 0;
  size_t localBytes = 0;
  std::vector<uint8_t> constants;
};

struct Module {
  int architecture = 0;
  std::map<std::string, Kernel> kernels;
};

Module parse(std::string_view text);
/// Null if there is no such arithmetic.
Operation findOperation(const Instruction &instruction);
/// Runs blocks and threads in a seeded order.
void run(const Kernel &kernel, unsigned blocks, unsigned threads,
         std::vector<uint64_t> parameters);

float decodeHalf(Type type, uint64_t bits);

} // namespace doubles::ptx

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_PTX_H
