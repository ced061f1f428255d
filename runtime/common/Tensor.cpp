// Element types, shapes, and conversion between element types.

#include "common/Tensor.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

using namespace baton;
using ElementKind = ElementType::Kind;

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMaxBytes = size_t{1} << 48;

std::string ElementType::getName() const {
  if (kind == ElementKind::Bool)
    return "i1";
  if (kind == ElementKind::BFloat)
    return "bf16";
  if (kind == ElementKind::E4M3 || kind == ElementKind::E5M2)
    return kind == ElementKind::E4M3 ? "f8_e4m3" : "f8_e5m2";
  if (kind == ElementKind::Float)
    return concat('f', bytes * 8);
  return concat(kind == ElementKind::Signed ? "i" : "ui", bytes * 8);
}

std::optional<ElementType> ElementType::parse(std::string_view name) {
  std::vector<ElementType> types = {{ElementKind::Bool, 1},
                                    {ElementKind::BFloat, 2},
                                    {ElementKind::E4M3, 1},
                                    {ElementKind::E5M2, 1}};
  for (size_t bytes : {1, 2, 4, 8}) {
    types.push_back({ElementKind::Signed, bytes});
    types.push_back({ElementKind::Unsigned, bytes});
    if (bytes > 1)
      types.push_back({ElementKind::Float, bytes});
  }
  auto found = std::ranges::find(types, name, &ElementType::getName);
  return found == types.end() ? std::nullopt : std::optional(*found);
}

std::string TensorType::getName() const {
  std::string name;
  for (int64_t size : shape)
    name += size == kDynamic ? "?x" : concat(size, 'x');
  return name + element.getName();
}

static std::optional<size_t> tryCountBytes(ElementType element,
                                           std::span<const int64_t> shape) {
  size_t bytes = element.bytes;
  bool empty = false;
  for (int64_t size : shape) {
    if (size < 0 || static_cast<size_t>(size) > kMaxBytes / bytes)
      return std::nullopt;
    empty |= size == 0;
    bytes *= std::max<size_t>(size, 1);
  }
  return empty ? 0 : bytes;
}

size_t baton::countBytes(ElementType element, std::span<const int64_t> sizes) {
  if (std::optional<size_t> bytes = tryCountBytes(element, sizes))
    return *bytes;
  throw Error(Status::RunFailure, "no tensor can have the shape ",
              TensorType{element, {sizes.begin(), sizes.end()}}.getName());
}

std::optional<size_t> TensorType::tryGetBytes() const {
  return tryCountBytes(element, shape);
}

size_t TensorType::getBytes() const { return countBytes(element, shape); }

bool TensorType::admits(const Shape &actual) const {
  return std::ranges::equal(shape, actual, [](int64_t wanted, int64_t size) {
    return wanted == kDynamic || wanted == size;
  });
}

Tensor Tensor::allocate(TensorType type) {
  auto words = std::make_shared<std::vector<uint64_t>>(type.getBytes() / 8 + 1);
  return {std::move(type),
          {words, reinterpret_cast<std::byte *>(words->data())}};
}

/// The element's bits, with a signed integer's sign extended.
static uint64_t loadBits(const Tensor &tensor, size_t index) {
  size_t bytes = tensor.type.element.bytes;
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data.get() + index * bytes, bytes);
  if (tensor.type.element.kind == ElementKind::Bool)
    return bits != 0;
  if (tensor.type.element.kind != ElementKind::Signed)
    return bits;
  size_t unused = 64 - bytes * 8;
  return static_cast<int64_t>(bits << unused) >> unused;
}

static void storeBits(const Tensor &tensor, size_t index, uint64_t bits) {
  size_t bytes = tensor.type.element.bytes;
  std::memcpy(tensor.data.get() + index * bytes, &bits, bytes);
}

namespace {
/// The floats of up to 16 bits, which C++20 has no types for.
struct NarrowFormat {
  explicit NarrowFormat(ElementType element)
      : fractionBits(element.kind == ElementKind::BFloat ? 7
                     : element.kind == ElementKind::E4M3 ? 3
                     : element.kind == ElementKind::E5M2 ? 2
                                                         : 10),
        sign(uint64_t{1} << (element.bytes * 8 - 1)),
        bias(static_cast<int>(sign >> (fractionBits + 1)) - 1),
        hasInfinity(element.kind != ElementKind::E4M3),
        overflow(sign - (hasInfinity ? uint64_t{1} << fractionBits : 1)) {}

  double decode(uint64_t bits) const {
    uint64_t magnitude = bits & (sign - 1);
    int exponent = std::max(static_cast<int>(magnitude >> fractionBits), 1);
    auto significand = static_cast<double>(
        magnitude - (static_cast<uint64_t>(exponent - 1) << fractionBits));
    double value = std::ldexp(significand, exponent - bias - fractionBits);
    if (magnitude >= overflow)
      value = hasInfinity && magnitude == overflow ? INFINITY : NAN;
    return bits & sign ? -value : value;
  }

  uint64_t encode(double value) const {
    uint64_t own = std::signbit(value) ? sign : 0;
    if (!std::isfinite(value))
      return own | overflow | (std::isnan(value) << (fractionBits - 1));
    int exponent = std::max(std::ilogb(value), 1 - bias);
    // A significand that rounds up to the next power of two carries over.
    auto significand = static_cast<uint64_t>(
        std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
    return own | std::min((static_cast<uint64_t>(exponent + bias - 1)
                           << fractionBits) +
                              significand,
                          overflow);
  }

  int fractionBits;
  uint64_t sign;
  int bias;
  bool hasInfinity;
  /// The least magnitude that is not finite.
  uint64_t overflow;
};
} // namespace

double Tensor::getNumber(size_t index) const {
  uint64_t bits = loadBits(*this, index);
  if (!type.element.isFloat())
    return type.element.kind == ElementKind::Signed
               ? static_cast<double>(static_cast<int64_t>(bits))
               : static_cast<double>(bits);
  if (type.element.bytes <= 2)
    return NarrowFormat(type.element).decode(bits);
  return type.element.bytes == 4
             ? std::bit_cast<float>(static_cast<uint32_t>(bits))
             : std::bit_cast<double>(bits);
}

void Tensor::setNumber(size_t index, double value) const {
  if (!type.element.isFloat())
    storeBits(*this, index, static_cast<int64_t>(value));
  else if (type.element.bytes <= 2)
    storeBits(*this, index, NarrowFormat(type.element).encode(value));
  else if (type.element.bytes == 4)
    storeBits(*this, index, std::bit_cast<uint32_t>(static_cast<float>(value)));
  else
    storeBits(*this, index, std::bit_cast<uint64_t>(value));
}

static bool isSameRepresentation(ElementType from, ElementType to) {
  return from == to ||
         (from.bytes == to.bytes && from.kind == ElementKind::Unsigned &&
          to.kind == ElementKind::Signed);
}

static std::string describeInteger(const Tensor &tensor, size_t index) {
  uint64_t bits = loadBits(tensor, index);
  return tensor.type.element.kind == ElementKind::Signed
             ? concat(static_cast<int64_t>(bits))
             : concat(bits);
}

void baton::requireConformable(const TensorType &type, const TensorType &wanted,
                               const std::string &origin) {
  if (!wanted.admits(type.shape) ||
      type.element.isFloat() != wanted.element.isFloat())
    throw Error(Status::InvalidInput, origin, " is ", type.getName(),
                ", but the program takes ", wanted.getName(),
                "; supply that, or export the model for this");
}

void baton::requireSameAsSigned(const Tensor &tensor, std::string_view origin) {
  size_t bytes = tensor.type.element.bytes;
  for (size_t i = 0, count = tensor.type.getElements(); i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, tensor.data.get() + i * bytes, bytes);
    if (bits >> (bytes * 8 - 1))
      throw Error(
          Status::InvalidInput, origin, " holds ", bits, " at element ", i,
          ", which the program would take for a negative i", bytes * 8,
          "; export the model for unsigned integers, or for wider ones");
  }
}

/// Whole checkpoints go this way or that, which the general code takes seconds
/// for.
static void convertBfloats(const Tensor &from, const Tensor &to) {
  const std::byte *source = from.data.get();
  std::byte *target = to.data.get();
  bool widens = from.type.element.kind == ElementKind::BFloat;
  for (size_t i = 0, count = from.type.getElements(); i < count; ++i) {
    uint32_t bits = 0;
    if (widens) {
      std::memcpy(&bits, source + 2 * i, 2);
      bits <<= 16;
      std::memcpy(target + 4 * i, &bits, 4);
      continue;
    }
    std::memcpy(&bits, source + 4 * i, 4);
    bool isNan = (bits & 0x7fffffff) > 0x7f800000;
    bits = isNan ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    std::memcpy(target + 2 * i, &bits, 2);
  }
}

Tensor baton::conform(Tensor tensor, const TensorType &wanted,
                      const std::string &origin, bool takesAsSigned) {
  requireConformable(tensor.type, wanted, origin);
  ElementType from = tensor.type.element;
  bool same = isSameRepresentation(from, wanted.element);
  if (same && from != wanted.element && takesAsSigned)
    requireSameAsSigned(tensor, origin);
  if (same &&
      reinterpret_cast<uintptr_t>(tensor.data.get()) % from.bytes == 0) {
    tensor.type.element = wanted.element;
    return tensor;
  }
  Tensor result = Tensor::allocate({wanted.element, tensor.type.shape});
  if (same) {
    std::memcpy(result.data.get(), tensor.data.get(), tensor.type.getBytes());
    return result;
  }
  if (std::string pair = from.getName() + wanted.element.getName();
      pair == "bf16f32" || pair == "f32bf16") {
    convertBfloats(tensor, result);
    return result;
  }
  for (size_t i = 0, count = tensor.type.getElements(); i < count; ++i) {
    if (from.isFloat()) {
      result.setNumber(i, tensor.getNumber(i));
      continue;
    }
    storeBits(result, i, loadBits(tensor, i));
    if (loadBits(result, i) != loadBits(tensor, i) ||
        result.getNumber(i) != tensor.getNumber(i))
      throw Error(Status::InvalidInput, origin, " holds ",
                  describeInteger(tensor, i), " at element ", i,
                  ", which does not fit the program's ",
                  wanted.element.getName());
  }
  return result;
}
