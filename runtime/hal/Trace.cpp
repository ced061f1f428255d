// Records what one rank did when, as Chrome trace events.

#include "hal/Trace.h"
#include "common/Json.h"

#include <algorithm>

using namespace baton;

constexpr std::array kCategoryNames = {"compute", "wait", "copy",
                                       "send",    "recv", "collective"};

static double toMicroseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

static std::string nameEvent(const char *kind, int rank, size_t lane,
                             const std::string &name) {
  return toText({{"ph", "M"},
                 {"name", kind},
                 {"pid", rank},
                 {"tid", lane},
                 {"args", {{"name", name}}}});
}

std::string Trace::toEvents(int rank, Clock::time_point origin) && {
  std::string events =
      nameEvent("process_name", rank, 0, concat("rank ", rank));
  events += ",\n" + nameEvent("thread_name", rank, 0, "compute");
  // Viewers nest the spans of a lane, so those that overlap need several.
  std::vector<Span> lastInLane;
  std::ranges::sort(spans, {}, &Span::begin);
  for (const Span &span : spans) {
    const char *category = kCategoryNames[static_cast<size_t>(span.category)];
    size_t lane = 0;
    if (span.category != Category::Compute) {
      auto free = std::ranges::find_if(lastInLane, [&](const Span &last) {
        return last.category == span.category && last.end <= span.begin;
      });
      lane = free - lastInLane.begin() + 1;
      if (free == lastInLane.end()) {
        lastInLane.push_back(span);
        events += ",\n" + nameEvent("thread_name", rank, lane, category);
      }
      lastInLane[lane - 1] = span;
    }
    Json arguments = {{"microbatch", span.microbatch}};
    if (span.site)
      arguments["source"] = span.site->location;
    if (span.peer >= 0)
      arguments.update({{"peer", span.peer}, {"bytes", span.bytes}});
    bool isNamed = span.site && (span.category == Category::Compute ||
                                 span.category == Category::Collective);
    events += ",\n" + toText({{"ph", "X"},
                              {"name", isNamed ? span.site->text : category},
                              {"cat", category},
                              {"pid", rank},
                              {"tid", lane},
                              {"ts", toMicroseconds(span.begin - origin)},
                              {"dur", toMicroseconds(span.end - span.begin)},
                              {"args", arguments}});
  }
  return events;
}
