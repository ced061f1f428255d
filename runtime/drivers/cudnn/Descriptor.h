// An owner for the descriptors that cuDNN's graph interface is made of.

#ifndef BATON_RUNTIME_DRIVERS_CUDNN_DESCRIPTOR_H
#define BATON_RUNTIME_DRIVERS_CUDNN_DESCRIPTOR_H

#include <cudnn_graph.h>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace baton::cudnn {

/// Throws an Error that says what could not be done.
void check(cudnnStatus_t status, std::string_view action);

/// Copies share one descriptor, which keeps those that it refers to alive.
class Descriptor {
public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t kind);

  Descriptor &set(Name name, Type type, const void *values, size_t count = 1);
  template <typename Value>
  Descriptor &setOne(Name name, Type type, Value value) {
    return set(name, type, static_cast<const void *>(&value));
  }
  Descriptor &set(Name name, std::span<const int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values.data(), values.size());
  }
  Descriptor &set(Name name, int64_t value) {
    return set(name, CUDNN_TYPE_INT64, &value);
  }
  Descriptor &set(Name name, cudnnDataType_t value) {
    return set(name, CUDNN_TYPE_DATA_TYPE, &value);
  }
  Descriptor &set(Name name, std::span<const Descriptor> others);
  Descriptor &set(Name name, const Descriptor &other) {
    return set(name, std::span(&other, 1));
  }
  Descriptor &finalize();

  /// Returns how many of the `room` values it has written.
  size_t read(Name name, Type type, void *values, size_t room = 1) const;
  std::vector<Descriptor> read(Name name, cudnnBackendDescriptorType_t kind,
                               size_t most) const;
  cudnnBackendDescriptor_t get() const { return state->handle; }

private:
  struct State {
    ~State();

    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<std::shared_ptr<State>> used;
  };

  std::shared_ptr<State> state = std::make_shared<State>();
};

} // namespace baton::cudnn

#endif // BATON_RUNTIME_DRIVERS_CUDNN_DESCRIPTOR_H
