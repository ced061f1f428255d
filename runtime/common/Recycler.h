// Keeps the memory of small objects, so that a warm run allocates none.

#ifndef BATON_RUNTIME_COMMON_RECYCLER_H
#define BATON_RUNTIME_COMMON_RECYCLER_H

#include <memory_resource>
#include <mutex>

namespace baton {

/// For containers that fill and empty in every run. Any thread may use it, and
/// it must outlive them. The standard's synchronised pool would take one of a
/// process's thousand thread keys.
class Recycler final : public std::pmr::memory_resource {
  void *do_allocate(size_t bytes, size_t alignment) override {
    std::scoped_lock lock(mutex);
    return pool.allocate(bytes, alignment);
  }
  void do_deallocate(void *data, size_t bytes, size_t alignment) override {
    std::scoped_lock lock(mutex);
    pool.deallocate(data, bytes, alignment);
  }
  bool do_is_equal(const memory_resource &other) const noexcept override {
    return this == &other;
  }

  std::mutex mutex;
#ifdef BATON_SANITIZED
  /// A pool would hide a use after free.
  memory_resource &pool = *std::pmr::new_delete_resource();
#else
  std::pmr::unsynchronized_pool_resource pool{{0, size_t{1} << 20}};
#endif
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_RECYCLER_H
