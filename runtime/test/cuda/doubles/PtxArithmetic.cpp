// What PTX's arithmetic instructions compute. The approximate ones are exact.

#include "Ptx.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>

using namespace doubles::ptx;

namespace {
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;
using Table = std::map<std::string, Operation>;

/// An instruction's source operands, counted from 1.
struct Sources {
  uint64_t raw(size_t i) const { return registers[op.operands[i]]; }
  /// Exactly, whether the type is signed or not.
  Wide operator[](size_t i) const {
    uint64_t bits = op.sourceType.extend(raw(i));
    return op.sourceType.kind == 's' ? Wide{static_cast<int64_t>(bits)} : bits;
  }
  double real(size_t i) const {
    if (op.sourceType.bits == 16)
      return decodeHalf(op.sourceType, raw(i));
    return op.sourceType.bits == 32
               ? std::bit_cast<float>(static_cast<uint32_t>(raw(i)))
               : std::bit_cast<double>(raw(i));
  }
  unsigned width() const { return op.type.bits; }

  const Instruction &op;
  uint64_t *registers;
};

struct Rounding {
  explicit Rounding(int mode) : mode(mode) {
    if (mode != FE_TONEAREST)
      std::fesetround(mode);
  }
  Rounding(const Rounding &) = delete;
  Rounding &operator=(const Rounding &) = delete;
  ~Rounding() {
    if (mode != FE_TONEAREST)
      std::fesetround(FE_TONEAREST);
  }
  int mode;
};
} // namespace

float doubles::ptx::decodeHalf(Type type, uint64_t bits) {
  if (type.kind == 'h')
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return static_cast<float>(
      std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
}

/// Not inlined, so that it rounds while the mode is set.
[[gnu::noinline]] static uint64_t encode(Type type, long double value) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (type.kind == 'f' && type.bits == 16)
    return std::bit_cast<uint16_t>(
        static_cast<_Float16>(static_cast<double>(value)));
  auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type.bits == 32)
    return bits;
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static double pick(const Sources &s, bool larger) {
  double a = s.real(1);
  double b = s.real(2);
  if (s.op.has("NaN") && std::isunordered(a, b))
    return NAN;
  if (a == b)
    return std::signbit(a) == larger ? b : a;
  return larger ? std::fmax(a, b) : std::fmin(a, b);
}

#define REAL(name, value)                                                      \
  {name, [](const Instruction &op, uint64_t *registers) {                      \
     Sources s{op, registers};                                                 \
     Rounding rounding(op.rounding);                                           \
     return encode(op.type, value);                                            \
   }}

static const Table kReal = {
    REAL("add", s.real(1) + s.real(2)),
    REAL("sub", s.real(1) - s.real(2)),
    REAL("mul", s.real(1) * s.real(2)),
    REAL("div", s.real(1) / s.real(2)),
    REAL("fma", std::fma(s.real(1), s.real(2), s.real(3))),
    REAL("neg", -s.real(1)),
    REAL("abs", std::abs(s.real(1))),
    REAL("min", pick(s, false)),
    REAL("max", pick(s, true)),
    REAL("copysign", std::copysign(s.real(2), s.real(1))),
    REAL("sqrt", std::sqrt(s.real(1))),
    REAL("rsqrt", 1 / std::sqrt(s.real(1))),
    REAL("rcp", 1 / s.real(1)),
    REAL("ex2", std::exp2(s.real(1))),
    REAL("lg2", std::log2(s.real(1))),
    REAL("sin", std::sin(s.real(1))),
    REAL("cos", std::cos(s.real(1))),
    REAL("tanh", std::tanh(s.real(1)))};

static Wide multiply(const Sources &s) {
  UnsignedWide product =
      static_cast<UnsignedWide>(s[1]) * static_cast<UnsignedWide>(s[2]);
  return static_cast<Wide>(s.op.modifiers[0] == "hi" ? product >> s.width()
                                                     : product);
}

/// Adds or subtracts, with the carry in and out that the instruction asks for.
static Wide carry(const Sources &s, Wide a, Wide b, int sign) {
  if (s.op.modifiers.empty() && s.op.name.size() == 3)
    return static_cast<Wide>(static_cast<UnsignedWide>(a) + sign * b);
  Type bits{'u', s.width() * (s.op.has("wide") ? 2 : 1)};
  Wide in = s.op.name.ends_with('c') ? s.registers[kCarrySlot] : 0;
  Wide total = Wide{bits.extend(a)} + sign * (bits.extend(b) + in);
  if (s.op.has("cc"))
    s.registers[kCarrySlot] = total >> bits.bits & 1;
  return total;
}

static unsigned getShift(const Sources &s, size_t i) {
  return std::min<uint32_t>(s.raw(i), s.width());
}

static Wide extractField(const Sources &s) {
  unsigned length = std::min<unsigned>(s.raw(3) & 0xff, 64);
  Wide shifted = s[1] >> std::min<unsigned>(s.raw(2) & 0xff, 64);
  return length == 0 ? 0 : Type{s.op.type.kind, length}.extend(shifted);
}

static Wide insertField(const Sources &s) {
  unsigned position = getShift(s, 3);
  UnsignedWide mask = ((UnsignedWide{1} << getShift(s, 4)) - 1) << position;
  return static_cast<Wide>((s.raw(2) & ~mask) |
                           (UnsignedWide{s.raw(1)} << position & mask));
}

static uint64_t join(const Sources &s) { return s[2] << 32 | s[1]; }

static Wide funnel(const Sources &s) {
  unsigned count = s.op.has("clamp") ? getShift(s, 3) : s.raw(3) & 31;
  return s.op.has("l") ? join(s) << count >> 32 : join(s) >> count;
}

static Wide permute(const Sources &s) {
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    uint64_t choice = s.raw(3) >> 4 * i;
    uint64_t byte = join(s) >> 8 * (choice & 7) & 0xff;
    result |= (choice & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

static bool compare(const Sources &s) {
  std::partial_ordering order =
      s.op.sourceType.isFloat() ? s.real(1) <=> s.real(2) : s[1] <=> s[2];
  std::string_view test = s.op.modifiers[0];
  if (order == std::partial_ordering::unordered)
    return test == "nan" || test.ends_with('u');
  test = test.substr(0, 2);
  if (test == "nu" || test == "na")
    return test == "nu";
  if (order == 0)
    return test == "eq" || test == "le" || test == "ge" || test == "ls" ||
           test == "hs";
  return test == "ne" || test.find_first_of(order < 0 ? "l" : "gh") == 0;
}

static Wide convert(const Sources &s) {
  Type to = s.op.type;
  bool saturates = s.op.has("sat");
  Wide most = (Wide{1} << (to.bits - (to.kind == 's'))) - 1;
  Wide least = to.kind == 's' ? -most - 1 : 0;
  Rounding rounding(s.op.rounding);
  if (!s.op.sourceType.isFloat() && to.isFloat())
    return encode(to, static_cast<long double>(s[1]));
  if (!s.op.sourceType.isFloat())
    return to.extend(saturates ? std::clamp(s[1], least, most) : s[1]);
  double value = s.real(1);
  if (!s.op.modifiers.empty() && s.op.modifiers[0].ends_with('i'))
    value = std::nearbyint(value);
  if (to.isFloat())
    return encode(to, saturates ? std::fmin(std::fmax(value, 0), 1) : value);
  if (std::isnan(value))
    return 0;
  return std::clamp(static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)),
                    least, most);
}

#define EXACT(name, value)                                                     \
  {name, [](const Instruction &op, uint64_t *registers) {                      \
     Sources s{op, registers};                                                 \
     return static_cast<uint64_t>(value);                                      \
   }}

static const Table kExact = {
    EXACT("mov", s.raw(1)),
    EXACT("cvta", s.raw(1)),
    EXACT("cvt", convert(s)),
    EXACT("selp", s.raw(s.raw(3) & 1 ? 1 : 2)),
    EXACT("setp", compare(s)),
    EXACT("add", carry(s, s[1], s[2], 1)),
    EXACT("addc", carry(s, s[1], s[2], 1)),
    EXACT("sub", carry(s, s[1], s[2], -1)),
    EXACT("subc", carry(s, s[1], s[2], -1)),
    EXACT("mul", multiply(s)),
    EXACT("mad", carry(s, multiply(s), s.raw(3), 1)),
    EXACT("madc", carry(s, multiply(s), s.raw(3), 1)),
    EXACT("div", s[2] == 0 ? -1 : s[1] / s[2]),
    EXACT("rem", s[2] == 0 ? -1 : s[1] % s[2]),
    EXACT("neg", -s[1]),
    EXACT("abs", std::max(s[1], -s[1])),
    EXACT("min", std::min(s[1], s[2])),
    EXACT("max", std::max(s[1], s[2])),
    EXACT("and", s.raw(1) & s.raw(2)),
    EXACT("or", s.raw(1) | s.raw(2)),
    EXACT("xor", s.raw(1) ^ s.raw(2)),
    EXACT("not", ~s.raw(1)),
    EXACT("shl", UnsignedWide{s.raw(1)} << getShift(s, 2)),
    EXACT("shr", s[1] >> getShift(s, 2)),
    EXACT("shf", funnel(s)),
    EXACT("bfe", extractField(s)),
    EXACT("bfi", insertField(s)),
    EXACT("prmt", permute(s)),
    EXACT("popc", std::popcount(static_cast<uint64_t>(s[1]))),
    EXACT("clz", s.width() - std::bit_width(static_cast<uint64_t>(s[1])))};

Operation doubles::ptx::findOperation(const Instruction &instruction) {
  // Instructions on pairs, and comparisons joined to a predicate.
  if (instruction.has("f16x2") || instruction.has("bf16x2") ||
      instruction.has("f32x2") || instruction.has("s16x2") ||
      instruction.has("u16x2") ||
      (instruction.name == "setp" && instruction.operands.size() > 3))
    return nullptr;
  if (instruction.type.isFloat() && kReal.contains(instruction.name))
    return kReal.at(instruction.name);
  auto found = kExact.find(instruction.name);
  return found == kExact.end() ? nullptr : found->second;
}
