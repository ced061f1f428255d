// Draws what each rank does when.

#include "common/Timeline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>
#include <utility>

using namespace baton;
using Lane = TimelineSpan::Lane;

constexpr std::array kLaneNames = {"compute", "send", "receive", "collective",
                                   "copy"};
/// Okabe and Ito's, which stay apart for most kinds of colour blindness.
constexpr std::array kColours = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                 "#56b4e9", "#d55e00", "#b8a900", "#666666"};
constexpr double kLeft = 140;
constexpr double kPlotWidth = 800;
constexpr double kRight = 30;
constexpr double kTop = 44;
constexpr double kRankGap = 10;
constexpr double kLaneGap = 3;
/// So that even the shortest span shows.
constexpr double kLeastWidth = 1.5;

static double getHeight(Lane lane) { return lane == Lane::Compute ? 26 : 12; }

static std::string escape(std::string_view text) {
  std::string escaped;
  for (char letter : text)
    if (letter == '<' || letter == '>' || letter == '&')
      escaped += "&#" + std::to_string(letter) + ";";
    else
      escaped += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  return escaped;
}

static std::string describeTime(double seconds, double total) {
  std::ostringstream text;
  text << std::setprecision(3);
  if (total >= 1)
    text << seconds << " s";
  else if (total >= 1e-3)
    text << seconds * 1e3 << " ms";
  else
    text << seconds * 1e6 << " µs";
  return text.str();
}

namespace {
class Drawing {
public:
  explicit Drawing(double total) : total(total) {
    svg << std::fixed << std::setprecision(1);
  }

  /// `spans` are one lane's, by their beginnings.
  void addLane(std::vector<TimelineSpan> spans, bool startsRank);
  std::string finish(std::string_view title, int64_t microbatches);

private:
  double getX(double seconds) const {
    return kLeft + kPlotWidth * seconds / total;
  }
  void addText(double x, double y, std::string_view text, const char *style) {
    svg << "<text x=\"" << x << "\" y=\"" << y << "\" " << style << ">" << text
        << "</text>\n";
  }
  void addBox(double x, double y, double width, double height,
              const char *fill) {
    svg << "<rect x=\"" << x << "\" y=\"" << y << "\" width=\"" << width
        << "\" height=\"" << height << "\" fill=\"" << fill << "\"/>\n";
  }
  void addAxis();

  double total;
  double top = kTop - kRankGap;
  std::ostringstream svg;
};
} // namespace

void Drawing::addLane(std::vector<TimelineSpan> spans, bool startsRank) {
  Lane lane = spans.front().lane;
  double height = getHeight(lane);
  top += startsRank ? kRankGap : 0;
  double baseline = top + height / 2 + 4;
  if (startsRank)
    addText(12, baseline, "rank " + std::to_string(spans.front().rank),
            "font-weight=\"bold\"");
  addText(kLeft - 8, baseline, kLaneNames[static_cast<size_t>(lane)],
          "text-anchor=\"end\" fill=\"#555\"");
  addBox(kLeft, top, kPlotWidth, height, "#f0f0f0");
  double drawnTo = 0;
  for (auto span = spans.begin(); span != spans.end();) {
    int64_t microbatch = span->microbatch;
    // A transfer that was posted early shows from the end of the one before.
    double left = std::max(getX(span->begin), drawnTo);
    double right = getX(span->end);
    for (++span; span != spans.end() && span->microbatch == microbatch &&
                 getX(span->begin) < right + 1;
         ++span)
      right = std::max(right, getX(span->end));
    // What shares its pixels with others is left out, which bounds the file.
    if (right < drawnTo - kLeastWidth / 2)
      continue;
    right = std::max(right, left + kLeastWidth);
    addBox(left, top, right - left, height,
           kColours[static_cast<size_t>(microbatch) % kColours.size()]);
    if (lane == Lane::Compute && right - left > 22)
      addText((left + right) / 2, baseline, std::to_string(microbatch),
              "text-anchor=\"middle\" fill=\"white\"");
    drawnTo = right;
  }
  top += height + kLaneGap;
}

void Drawing::addAxis() {
  double step = std::pow(10, std::floor(std::log10(total / 8)));
  for (double factor : {2.0, 2.5, 2.0})
    step *= total / step > 8 ? factor : 1;
  for (int tick = 0; tick * step <= total; ++tick) {
    addBox(getX(tick * step), top, 1, 5, "#555");
    addText(getX(tick * step), top + 18, describeTime(tick * step, total),
            "text-anchor=\"middle\" fill=\"#555\"");
  }
  top += 42;
}

std::string Drawing::finish(std::string_view title, int64_t microbatches) {
  addAxis();
  addText(kLeft - 8, top, "micro-batch", "text-anchor=\"end\" fill=\"#555\"");
  int64_t colours = std::ssize(kColours);
  for (int64_t i = 0; i < std::min(microbatches, colours); ++i) {
    double x = kLeft + 90 * static_cast<double>(i);
    std::string label = std::to_string(i);
    if (i + colours < microbatches)
      label += ", " + std::to_string(i + colours) + ", …";
    addBox(x, top - 10, 12, 12, kColours[i]);
    addText(x + 17, top, label, "");
  }
  addText(12, 24, escape(title), "font-size=\"15\" font-weight=\"bold\"");
  std::ostringstream whole;
  double width = kLeft + kPlotWidth + kRight, height = top + 14;
  whole << "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"" << width
        << "\" height=\"" << height << "\" viewBox=\"0 0 " << width << ' '
        << height << "\" font-family=\"sans-serif\" font-size=\"12\">\n"
        << "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
        << svg.str() << "</svg>\n";
  return whole.str();
}

std::string baton::drawTimeline(std::vector<TimelineSpan> spans,
                                std::string_view title) {
  std::ranges::sort(spans, {}, &TimelineSpan::begin);
  std::map<std::pair<int64_t, Lane>, std::vector<TimelineSpan>> lanes;
  double total = 1e-9;
  int64_t microbatches = 0;
  for (const TimelineSpan &span : spans) {
    lanes[{span.rank, span.lane}].push_back(span);
    total = std::max(total, span.end);
    microbatches = std::max(microbatches, span.microbatch + 1);
  }
  Drawing drawing(total);
  int64_t rank = -1;
  for (auto &[id, own] : lanes)
    drawing.addLane(std::move(own), std::exchange(rank, id.first) != id.first);
  return drawing.finish(std::string(title) + ": " + describeTime(total, total),
                        microbatches);
}
