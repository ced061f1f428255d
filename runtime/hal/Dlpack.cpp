// Converts between the runtime's tensors and DLPack's.

#include "hal/Dlpack.h"
#include "common/Error.h"

#include <utility>

using namespace baton;
using Kind = ElementType::Kind;

/// Older headers lack these.
constexpr uint8_t kBoolCode = 6;
constexpr uint8_t kE4M3Code = 10;
constexpr uint8_t kE5M2Code = 12;

static uint8_t getCode(Kind kind) {
  switch (kind) {
  case Kind::Bool:
    return kBoolCode;
  case Kind::Signed:
    return kDLInt;
  case Kind::Unsigned:
    return kDLUInt;
  case Kind::BFloat:
    return kDLBfloat;
  case Kind::E4M3:
    return kE4M3Code;
  case Kind::E5M2:
    return kE5M2Code;
  case Kind::Float:
    break;
  }
  return kDLFloat;
}

DLTensor baton::describeForDlpack(void *data, std::optional<int> gpu,
                                  ElementType element, size_t rank,
                                  const int64_t *sizes) {
  return {data,
          toDevice(gpu),
          static_cast<int>(rank),
          {getCode(element.kind), static_cast<uint8_t>(element.bytes * 8), 1},
          const_cast<int64_t *>(sizes),
          nullptr,
          0};
}

static bool isRowMajor(const DLTensor &tensor) {
  int64_t stride = 1;
  for (int dim = tensor.ndim; tensor.strides && dim-- > 0;) {
    if (tensor.shape[dim] != 1 && tensor.strides[dim] != stride)
      return false;
    stride *= tensor.shape[dim];
  }
  return true;
}

void baton::borrowFromDlpack(const DLTensor &tensor, ElementType element,
                             std::string_view role, size_t index,
                             Tensor &borrowed) {
  auto require = [&](bool holds, const auto &...complaint) {
    if (!holds)
      throw Error(Status::WrongUsage, role, " ", index, " ", complaint...);
  };
  require(tensor.ndim >= 0 && std::cmp_less_equal(tensor.ndim, kMaxRank) &&
              (tensor.shape || tensor.ndim == 0),
          "needs a shape of up to 64 sizes");
  // MLIR's integers have no sign.
  if ((tensor.dtype.code != getCode(element.kind) &&
       (tensor.dtype.code != kDLUInt || element.kind != Kind::Signed)) ||
      tensor.dtype.bits != element.bytes * 8 || tensor.dtype.lanes != 1)
    require(false, "must have elements of ", element.getName(), "; convert it");
  auto *data = static_cast<std::byte *>(tensor.data);
  borrowed.type.element = element;
  borrowed.type.shape.assign(tensor.shape, tensor.shape + tensor.ndim);
  borrowed.pointAt(data ? data + tensor.byte_offset : data);
  std::optional<size_t> bytes = borrowed.type.tryGetBytes();
  require(bytes.has_value(), "has a size that is negative or too large");
  require(bytes == 0 || isRowMajor(tensor),
          "must be dense and row-major; make it contiguous");
  require(reinterpret_cast<uintptr_t>(borrowed.data.get()) % element.bytes == 0,
          "must be aligned to its elements");
  DLDeviceType kind = tensor.device.device_type;
  if (kind == kDLCUDA || kind == kDLCUDAManaged)
    borrowed.gpu = tensor.device.device_id;
  require(borrowed.gpu || kind == kDLCPU || kind == kDLCUDAHost,
          "must be on the host or on a CUDA GPU");
}
