// A kind of memory.

#ifndef BATON_RUNTIME_HAL_ALLOCATOR_H
#define BATON_RUNTIME_HAL_ALLOCATOR_H

#include <cstddef>
#include <string>

namespace baton {

class Allocator {
public:
  virtual ~Allocator() = default;

  /// Memory aligned to 64 bytes or more, or null.
  virtual std::byte *allocate(size_t bytes) = 0;
  virtual void deallocate(std::byte *data) = 0;
  /// What to tell a user when `allocate` has given null.
  virtual std::string describeShortage() const {
    return "try more micro-batches or stages";
  }
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_ALLOCATOR_H
