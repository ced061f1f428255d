// Records what one rank did when, as Chrome trace events.

#ifndef BATON_RUNTIME_HAL_TRACE_H
#define BATON_RUNTIME_HAL_TRACE_H

#include "common/Manifest.h"
#include "hal/Transport.h"

namespace baton {

class Trace {
public:
  enum class Category : uint8_t { Compute, Wait, Copy, Send, Recv, Collective };

  struct Span {
    Category category;
    int64_t microbatch;
    Clock::time_point begin;
    Clock::time_point end;
    /// Null for the runtime's own work.
    const Manifest::Site *site = nullptr;
    /// For transfers and waits.
    int peer = -1;
    size_t bytes = 0;
  };

  /// Spans past the `limit` are dropped.
  explicit Trace(size_t limit = SIZE_MAX) : limit(limit) {}

  void add(const Span &span) {
    if (spans.size() < limit)
      spans.push_back(span);
  }
  void addUntilNow(Span span) {
    span.end = Clock::now();
    add(span);
  }
  void clear() { spans.clear(); }
  const std::vector<Span> &getSpans() const { return spans; }

  /// JSON objects with commas between them; never empty.
  std::string toEvents(int rank, Clock::time_point origin) &&;

private:
  size_t limit;
  std::vector<Span> spans;
};

} // namespace baton

#endif // BATON_RUNTIME_HAL_TRACE_H
