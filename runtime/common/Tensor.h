// Dense row-major tensors.

#ifndef BATON_RUNTIME_COMMON_TENSOR_H
#define BATON_RUNTIME_COMMON_TENSOR_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace baton {

struct ElementType {
  enum class Kind : uint8_t {
    Bool,
    Signed,
    Unsigned,
    Float,
    BFloat,
    E4M3,
    E5M2
  };
  Kind kind = Kind::Float;
  size_t bytes = 4;

  /// From a name like f32, bf16, f8_e4m3, i1, i64 or ui8.
  static std::optional<ElementType> parse(std::string_view name);
  std::string getName() const;
  bool isFloat() const { return kind >= Kind::Float; }
  bool operator==(const ElementType &) const = default;
};

constexpr int64_t kDynamic = -1;
constexpr size_t kMaxRank = 64;
using Shape = std::vector<int64_t>;

struct TensorType {
  ElementType element;
  Shape shape;

  /// Like 8x?x32xf32.
  std::string getName() const;
  /// Nothing if a size is negative or the total is absurd.
  std::optional<size_t> tryGetBytes() const;
  /// Throws where tryGetBytes gives nothing.
  size_t getBytes() const;
  size_t getElements() const { return getBytes() / element.bytes; }
  /// Whether `actual` is this shape, with any size for each `?`.
  bool admits(const Shape &actual) const;
  bool operator==(const TensorType &) const = default;
};

/// What `getBytes` gives for a type with these sizes.
size_t countBytes(ElementType element, std::span<const int64_t> sizes);

struct Tensor {
  TensorType type;
  /// Shares ownership of the memory, which may be a read-only mapped file.
  std::shared_ptr<std::byte> data;
  /// Set only for a tensor that a caller has bound, and the host cannot read.
  std::optional<int> gpu{};

  static Tensor allocate(TensorType type);
  /// Makes it a view of host memory that someone else owns.
  void pointAt(std::byte *memory) {
    data = {std::shared_ptr<void>(), memory};
    gpu.reset();
  }
  double getNumber(size_t index) const;
  /// Rounds to the element type.
  void setNumber(size_t index, double value) const;
};

/// `tensor` with the element type and shape that the program wants, aligned.
/// Floats are rounded, and integers must keep their values. Errors start with
/// `origin`, which names the file and the tensor.
///
/// MLIR's integers have no sign, so at one width every pattern of bits passes,
/// unless the program `takesAsSigned`.
Tensor conform(Tensor tensor, const TensorType &wanted,
               const std::string &origin, bool takesAsSigned = false);
/// Throws if one of the integers, which a caller means as unsigned, has its
/// highest bit set.
void requireSameAsSigned(const Tensor &tensor, std::string_view origin);
/// Throws if `conform` would refuse any tensor of that type.
void requireConformable(const TensorType &type, const TensorType &wanted,
                        const std::string &origin);

} // namespace baton

#endif // BATON_RUNTIME_COMMON_TENSOR_H
