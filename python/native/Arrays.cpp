// Converts between the runtime's tensors and Python's, without copies.

#include "Arrays.h"
#include "common/Error.h"
#include "hal/Dlpack.h"

using namespace baton;

void python::borrow(const Array &array, ElementType element,
                    std::string_view role, size_t index, Tensor &view) {
  nb::dlpack::dtype type = array.dtype();
  borrowFromDlpack(
      {const_cast<void *>(array.data()),
       {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
       static_cast<int>(array.ndim()),
       {type.code, type.bits, type.lanes},
       const_cast<int64_t *>(array.shape_ptr()),
       const_cast<int64_t *>(array.stride_ptr()),
       0},
      element, role, index, view);
}

static nb::dlpack::dtype describe(ElementType element) {
  DLDataType type = describeForDlpack(nullptr, {}, element, 0, nullptr).dtype;
  return {type.code, type.bits, type.lanes};
}

Tensor python::borrowWeight(const Array &array, const std::string &name) {
  for (const char *each :
       {"f32", "bf16", "f16", "f64", "f8_e4m3", "f8_e5m2", "i1", "i8", "i16",
        "i32", "i64", "ui8", "ui16", "ui32", "ui64"})
    if (ElementType element = *ElementType::parse(each);
        describe(element) == array.dtype() &&
        array.device_type() == nb::device::cpu::value) {
      Tensor view;
      borrow(array, element, concat("the weight '", name, "', as tensor"), 0,
             view);
      return view;
    }
  throw Error(Status::InvalidInput, "the weight '", name,
              "' must be a tensor of floats or integers on the host; convert "
              "it");
}

nb::object python::lend(const Tensor &tensor) {
  using Shared = std::shared_ptr<std::byte>;
  nb::capsule owner(new Shared(tensor.data), [](void *shared) noexcept {
    // The last owner may take a session with it.
    nb::gil_scoped_release released;
    delete static_cast<Shared *>(shared);
  });
  std::vector<size_t> shape(tensor.type.shape.begin(), tensor.type.shape.end());
  return nb::ndarray<nb::array_api>(
             tensor.data.get(), shape.size(), shape.data(), owner, nullptr,
             describe(tensor.type.element),
             tensor.gpu ? nb::device::cuda::value : nb::device::cpu::value,
             tensor.gpu.value_or(0))
      .cast(nb::rv_policy::reference);
}
