// What PTX's arithmetic instructions compute. The approximate ones are exact.

#include "Ptx.h"

#include <algorithm>
#include <cfenv>
#include <cmath>

using namespace doubles::ptx;

float doubles::ptx::decodeHalf(Type type, uint64_t bits) {
  if (type.kind == 'h')
    return std::bit_cast<float>(static_cast<uint32_t>(bits << 16));
  return static_cast<float>(
      std::bit_cast<_Float16>(static_cast<uint16_t>(bits)));
}

template <typename Real>
static uint64_t encode(Type type, Real value) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (type.kind == 'f' && type.bits == 16)
    return std::bit_cast<uint16_t>(
        static_cast<_Float16>(static_cast<double>(value)));
  auto single = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(single);
  if (type.bits == 32)
    return bits;
  // What looks like a tie may only have become one as a float.
  uint32_t up =
      single == value ? bits >> 16 & 1 : std::abs(value) > std::abs(single);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + up) >> 16;
}

namespace {
__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;
using Table = std::map<std::string, Operation>;

/// One lane's view of an instruction. The common source types are template
/// arguments, which makes them several times faster; `Bits` is 0 for the rest.
template <char Kind, unsigned Bits>
struct Lane {
  Type source() const { return Bits ? Type{Kind, Bits} : op.sourceType; }
  unsigned width() const { return source().bits; }
  /// Sources are counted from 1.
  uint64_t raw(size_t i) const { return operands[i][lane] >> shift; }
  /// Exactly, whether the type is signed or not.
  Wide integer(size_t i) const {
    uint64_t bits = source().extend(raw(i));
    return source().kind == 's' ? Wide{static_cast<int64_t>(bits)} : bits;
  }
  double real(size_t i) const {
    if (width() == 16)
      return decodeHalf(source(), raw(i));
    return width() == 32 ? std::bit_cast<float>(static_cast<uint32_t>(raw(i)))
                         : std::bit_cast<double>(raw(i));
  }

  uint64_t round(Type type, double value) const {
    if (!Bits && op.saturates)
      value = std::fmin(std::fmax(value, 0), 1);
    if (!Bits && op.rectifies && value < 0)
      value = 0;
    return encode(type, value);
  }

  /// A product of narrower floats is exact as a double.
  double fuse() const {
    return width() == 64 ? std::fma(real(1), real(2), real(3))
                         : real(1) * real(2) + real(3);
  }

  double pick(bool larger, bool keepsNan) const {
    double a = real(1);
    double b = real(2);
    if (std::isunordered(a, b))
      return keepsNan ? NAN : std::isnan(a) ? b : a;
    return (a == b ? std::signbit(a) : a < b) == larger ? b : a;
  }

  UnsignedWide multiply() const {
    return static_cast<UnsignedWide>(integer(1)) *
           static_cast<UnsignedWide>(integer(2));
  }

  /// Adds or subtracts, with the carry in and out that the instruction asks
  /// for.
  Wide carry(uint64_t a, uint64_t b, int sign) const {
    Type bits{'u', width()};
    uint64_t &flag = registers[kCarrySlot][lane];
    Wide in = op.name.ends_with('c') ? flag : 0;
    Wide total = Wide{bits.extend(a)} + sign * (bits.extend(b) + in);
    if (op.has("cc"))
      flag = total >> bits.bits & 1;
    return total;
  }

  unsigned getShift(size_t i) const {
    return std::min<uint32_t>(raw(i), width());
  }

  uint64_t extractField() const {
    unsigned length = std::min<unsigned>(raw(3) & 0xff, 64);
    Wide shifted = integer(1) >> std::min<unsigned>(raw(2) & 0xff, 64);
    return length == 0 ? 0 : Type{source().kind, length}.extend(shifted);
  }

  UnsignedWide insertField() const {
    unsigned position = getShift(3);
    UnsignedWide mask = ((UnsignedWide{1} << getShift(4)) - 1) << position;
    return (raw(2) & ~mask) | (UnsignedWide{raw(1)} << position & mask);
  }

  uint64_t reverse() const {
    uint64_t result = 0;
    for (unsigned i = 0; i < width(); ++i)
      result = result << 1 | (raw(1) >> i & 1);
    return result;
  }

  uint64_t join() const { return raw(2) << 32 | (raw(1) & UINT32_MAX); }

  uint64_t funnel() const {
    unsigned count = op.has("clamp") ? getShift(3) : raw(3) & 31;
    return op.has("l") ? join() << count >> 32 : join() >> count;
  }

  uint64_t permute() const {
    uint64_t result = 0;
    for (int i = 0; i < 4; ++i) {
      uint64_t choice = raw(3) >> 4 * i;
      uint64_t byte = join() >> 8 * (choice & 7) & 0xff;
      result |= (choice & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
  }

  bool compare() const {
    auto order = [](auto a, auto b) {
      return a < b ? 0 : a == b ? 1 : a > b ? 2 : 3;
    };
    return op.passing >> (source().isFloat() ? order(real(1), real(2))
                                             : order(integer(1), integer(2))) &
           1;
  }

  bool comparePair() const {
    Lane high = *this;
    high.shift = 16;
    registers[op.secondResult][lane] = high.compare();
    return compare();
  }

  Wide clamp(Wide value) const {
    Wide most = (Wide{1} << (op.type.bits - (op.type.kind == 's'))) - 1;
    return std::clamp(value, op.type.kind == 's' ? -most - 1 : 0, most);
  }

  uint64_t convertInteger() const {
    if (!op.type.isFloat())
      return op.type.extend(op.saturates ? clamp(integer(1)) : integer(1));
    if (width() < 64)
      return round(op.type, static_cast<int64_t>(integer(1)));
    return encode(op.type, static_cast<long double>(integer(1)));
  }

  uint64_t convertToWhole() const {
    double value = std::nearbyint(real(1));
    if (op.type.isFloat())
      return round(op.type, value);
    return std::isnan(value)
               ? 0
               : clamp(static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
  }

  const Instruction &op;
  Register *registers;
  const std::array<uint64_t *, 5> &operands;
  unsigned lane;
  /// 16 for the second of a pair.
  unsigned shift;
};
} // namespace

/// With `Splits`, an instruction on pairs computes each half by itself.
template <char Kind, unsigned Bits, bool Splits, typename Compute>
static void apply(const Instruction &op, Register *registers, Lanes lanes,
                  Compute compute) {
  std::array<uint64_t *, 5> operands{};
  for (size_t i = 0; i < op.operands.size(); ++i)
    operands[i] = registers[op.operands[i]].data();
  forEach(lanes, [&](unsigned lane) {
    auto computeAt = [&](unsigned shift) -> uint64_t {
      return compute(Lane<Kind, Bits>{op, registers, operands, lane, shift});
    };
    operands[0][lane] = Splits && !Bits && op.onPairs
                            ? computeAt(16) << 16 | (computeAt(0) & 0xffff)
                            : computeAt(0);
  });
}

#define ROW(name, splits, value)                                               \
  {name, [](const Instruction &op, Register *registers, Lanes lanes) {         \
     apply<Kind, Bits, splits>(                                                \
         op, registers, lanes,                                                 \
         [](const Lane<Kind, Bits> &s) { return value; });                     \
   }}
#define REAL(name, value) ROW(name, true, s.round(s.source(), value))
#define EXACT(name, value) ROW(name, true, value)

template <char Kind, unsigned Bits>
static const Table kReal = {
    REAL("add", s.real(1) + s.real(2)),
    REAL("sub", s.real(1) - s.real(2)),
    REAL("mul", s.real(1) * s.real(2)),
    REAL("div", s.real(1) / s.real(2)),
    REAL("fma", s.fuse()),
    REAL("neg", -s.real(1)),
    REAL("abs", std::abs(s.real(1))),
    REAL("min", s.pick(false, false)),
    REAL("max", s.pick(true, false)),
    REAL("min.NaN", s.pick(false, true)),
    REAL("max.NaN", s.pick(true, true)),
    REAL("copysign", std::copysign(s.real(2), s.real(1))),
    REAL("sqrt", std::sqrt(s.real(1))),
    REAL("rsqrt", 1 / std::sqrt(s.real(1))),
    REAL("rcp", 1 / s.real(1)),
    REAL("ex2", std::exp2(s.real(1))),
    REAL("lg2", std::log2(s.real(1))),
    REAL("sin", std::sin(s.real(1))),
    REAL("cos", std::cos(s.real(1))),
    REAL("tanh", std::tanh(s.real(1))),
    EXACT("mov", s.raw(1)),
    EXACT("selp", s.raw(3) & 1 ? s.raw(1) : s.raw(2)),
    EXACT("setp", s.compare()),
    EXACT("cvt", s.round(s.op.type, s.real(1))),
    EXACT("cvt.whole", s.convertToWhole()),
    ROW("setp.pair", false, s.comparePair()),
    ROW("cvt.pair", false,
        s.round(s.op.type, s.real(1)) << 16 | s.round(s.op.type, s.real(2)))};

template <char Kind, unsigned Bits>
static const Table kExact = {
    EXACT("mov", s.raw(1)),
    EXACT("cvta", s.raw(1)),
    EXACT("cvt", s.convertInteger()),
    EXACT("selp", s.raw(3) & 1 ? s.raw(1) : s.raw(2)),
    EXACT("setp", s.compare()),
    EXACT("add", s.raw(1) + s.raw(2)),
    EXACT("sub", s.raw(1) - s.raw(2)),
    EXACT("mul", s.multiply()),
    EXACT("mad", s.multiply() + s.raw(3)),
    EXACT("mul.hi", s.multiply() >> s.width()),
    EXACT("mad.hi", (s.multiply() >> s.width()) + s.raw(3)),
    EXACT("add.carry", s.carry(s.raw(1), s.raw(2), 1)),
    EXACT("sub.carry", s.carry(s.raw(1), s.raw(2), -1)),
    EXACT("mad.carry", s.carry(s.multiply(), s.raw(3), 1)),
    EXACT("mad.hi.carry", s.carry(s.multiply() >> s.width(), s.raw(3), 1)),
    EXACT("div", s.integer(2) == 0 ? -1 : s.integer(1) / s.integer(2)),
    EXACT("rem", s.integer(2) == 0 ? -1 : s.integer(1) % s.integer(2)),
    EXACT("neg", -s.integer(1)),
    EXACT("abs", std::max(s.integer(1), -s.integer(1))),
    EXACT("min", std::min(s.integer(1), s.integer(2))),
    EXACT("max", std::max(s.integer(1), s.integer(2))),
    EXACT("and", s.raw(1) & s.raw(2)),
    EXACT("or", s.raw(1) | s.raw(2)),
    EXACT("xor", s.raw(1) ^ s.raw(2)),
    EXACT("not", ~s.raw(1)),
    EXACT("shl", UnsignedWide{s.raw(1)} << s.getShift(2)),
    EXACT("shr", s.integer(1) >> s.getShift(2)),
    EXACT("shf", s.funnel()),
    EXACT("bfe", s.extractField()),
    EXACT("bfi", s.insertField()),
    EXACT("brev", s.reverse()),
    EXACT("prmt", s.permute()),
    EXACT("popc", std::popcount(s.source().extend(s.raw(1)))),
    EXACT("clz", s.width() - std::bit_width(s.source().extend(s.raw(1))))};

static const Table &getTable(const Instruction &op) {
  auto [kind, bits] = op.sourceType;
  bool isPlain = !op.saturates && !op.rectifies;
  if (op.sourceType.isFloat())
    return bits == 32 && isPlain ? kReal<'f', 32> : kReal<0, 0>;
  if (bits == 32 && isPlain)
    return kind == 's' ? kExact<'s', 32> : kExact<'u', 32>;
  if (bits == 64 && isPlain)
    return kind == 's' ? kExact<'s', 64> : kExact<'u', 64>;
  return kExact<0, 0>;
}

/// Its name in the tables, with the modifiers that make it another operation.
static std::string getKey(const Instruction &op) {
  bool carriesIn = op.name == "addc" || op.name == "subc" || op.name == "madc";
  std::string key = carriesIn ? op.name.substr(0, 3) : op.name;
  if (key == "setp" || key == "cvt") {
    if (op.onPairs)
      return key + ".pair";
    if (op.has("rni") || op.has("rzi") || op.has("rmi") || op.has("rpi"))
      return key + ".whole";
    return key;
  }
  for (const char *modifier : {"hi", "NaN", "xorsign"})
    if (op.has(modifier))
      key.append(".").append(modifier);
  return carriesIn || op.has("cc") ? key + ".carry" : key;
}

Operation doubles::ptx::findOperation(const Instruction &op) {
  std::string key = getKey(op);
  bool joinsPredicate = op.name == "setp" && op.operands.size() > 3;
  bool hasSecondResult = op.secondResult != kUnusedSlot && key != "setp.pair";
  bool hasMode = op.name == "prmt" && !op.modifiers.empty();
  bool directsBf16 =
      op.type.kind == 'h' && op.rounding != FE_TONEAREST && key != "cvt.whole";
  bool clampsInteger =
      (op.saturates || op.rectifies) && !op.type.isFloat() && op.name != "cvt";
  if (joinsPredicate || hasSecondResult || hasMode || directsBf16 ||
      clampsInteger || op.has("f32x2") || op.has("tf32") ||
      op.has("satfinite") || op.operands.size() > 5)
    return nullptr;
  const Table &table = getTable(op);
  auto found = table.find(key);
  return found == table.end() ? nullptr : found->second;
}
