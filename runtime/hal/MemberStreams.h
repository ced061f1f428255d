// Streams that a ring of the C interface makes for its members.

#ifndef BATON_RUNTIME_HAL_MEMBERSTREAMS_H
#define BATON_RUNTIME_HAL_MEMBERSTREAMS_H

#include <cstddef>

namespace baton {

class MemberStreams {
public:
  virtual ~MemberStreams() = default;

  virtual void *get(size_t member) = 0;
  /// Later work on `later` waits for what is on `earlier` now.
  virtual void order(void *earlier, void *later) = 0;
};

} // namespace baton

/// In the CUDA plugin. They belong to the current context.
extern "C" baton::MemberStreams *batonCreateCudaStreams(size_t count);

#endif // BATON_RUNTIME_HAL_MEMBERSTREAMS_H
