// The floats that the doubles of NVIDIA's libraries read and write.

#ifndef BATON_RUNTIME_TEST_CUDA_DOUBLES_FLOATS_H
#define BATON_RUNTIME_TEST_CUDA_DOUBLES_FLOATS_H

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace doubles {

/// In the order of the types of GEMM in abi.h. Tf32 is stored as an f32.
enum class Float : uint8_t { F32, F64, F16, Bf16, Tf32 };

constexpr int64_t countBytes(Float type) {
  if (type == Float::F64)
    return 8;
  return type == Float::F16 || type == Float::Bf16 ? 2 : 4;
}

template <typename Stored>
Stored loadAs(const std::byte *data, int64_t index) {
  Stored value;
  std::memcpy(static_cast<void *>(&value), data + index * sizeof value,
              sizeof value);
  return value;
}

inline double load(Float type, const std::byte *data, int64_t index) {
  switch (type) {
  case Float::F64:
    return loadAs<double>(data, index);
  case Float::F16:
    return static_cast<float>(loadAs<_Float16>(data, index));
  case Float::Bf16:
    return std::bit_cast<float>(uint32_t{loadAs<uint16_t>(data, index)} << 16);
  case Float::Tf32:
    return std::bit_cast<float>(loadAs<uint32_t>(data, index) >> 13 << 13);
  default:
    return loadAs<float>(data, index);
  }
}

inline void store(Float type, std::byte *data, int64_t index, double value) {
  auto write = [&](auto stored) {
    std::memcpy(data + index * sizeof stored, &stored, sizeof stored);
  };
  auto single = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(single);
  if (type == Float::F64)
    write(value);
  else if (type == Float::F16)
    write(static_cast<_Float16>(single));
  else if (type == Float::Bf16)
    write(static_cast<uint16_t>(
        std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
  else
    write(single);
}

} // namespace doubles

#endif // BATON_RUNTIME_TEST_CUDA_DOUBLES_FLOATS_H
