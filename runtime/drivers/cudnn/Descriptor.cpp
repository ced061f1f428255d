// An owner for the descriptors that cuDNN's graph interface is made of.

#include "drivers/cudnn/Descriptor.h"
#include "common/Error.h"

#include <algorithm>

using namespace baton;
using namespace baton::cudnn;

void cudnn::check(cudnnStatus_t status, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(Status::RunFailure, "cuDNN cannot ", action, ": ",
                cudnnGetErrorString(status));
}

Descriptor::State::~State() {
  if (handle)
    cudnnBackendDestroyDescriptor(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind) {
  check(cudnnBackendCreateDescriptor(kind, &state->handle), "describe work");
}

Descriptor &Descriptor::set(Name name, Type type, const void *values,
                            size_t count) {
  check(cudnnBackendSetAttribute(get(), name, type, static_cast<int64_t>(count),
                                 values),
        "describe work");
  return *this;
}

Descriptor &Descriptor::set(Name name, std::span<const Descriptor> others) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor &other : others) {
    handles.push_back(other.get());
    state->used.push_back(other.state);
  }
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
             static_cast<const void *>(handles.data()), handles.size());
}

Descriptor &Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "plan work");
  return *this;
}

size_t Descriptor::read(Name name, Type type, void *values, size_t room) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, static_cast<int64_t>(room),
                                 &count, values),
        "plan work");
  return std::min<size_t>(count, room);
}

std::vector<Descriptor> Descriptor::read(Name name,
                                         cudnnBackendDescriptorType_t kind,
                                         size_t most) const {
  std::vector<Descriptor> found;
  std::vector<cudnnBackendDescriptor_t> handles;
  while (found.size() < most) {
    handles.push_back(found.emplace_back(kind).get());
    found.back().state->used.push_back(state);
  }
  size_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                      static_cast<void *>(handles.data()), most);
  found.erase(found.begin() + static_cast<ptrdiff_t>(count), found.end());
  return found;
}
