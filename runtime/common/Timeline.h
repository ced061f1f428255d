// Draws what each rank does when.

#ifndef BATON_RUNTIME_COMMON_TIMELINE_H
#define BATON_RUNTIME_COMMON_TIMELINE_H

#include <cstdint>
#include <string>
#include <vector>

namespace baton {

struct TimelineSpan {
  enum class Lane : uint8_t { Compute, Send, Recv, Collective, Copy };
  int64_t rank;
  Lane lane;
  int64_t microbatch;
  /// In seconds.
  double begin;
  double end;
};

/// An SVG with a lane for each rank and stream, coloured by micro-batch.
std::string drawTimeline(std::vector<TimelineSpan> spans,
                         std::string_view title);

} // namespace baton

#endif // BATON_RUNTIME_COMMON_TIMELINE_H
