// A workload as the manifest has it.

#include "common/Workload.h"
#include "common/Json.h"

#include <algorithm>
#include <array>

using namespace baton;
using Kind = Workload::Step::Kind;

constexpr std::array<std::string_view, 7> kKindNames = {
    "compute", "send", "recv", "prefetch", "collective", "wait", "yield"};
constexpr int64_t kMaxTransfers = 1 << 20;

std::string Workload::toJson() const {
  Json described = Json::array();
  for (const Stage &stage : stages) {
    Json steps = Json::array();
    for (const Step &step : stage.steps) {
      std::string_view name = kKindNames[static_cast<size_t>(step.kind)];
      steps.push_back(step.kind == Kind::Compute
                          ? Json{name, step.bytes, step.weightFlops,
                                 step.otherFlops, step.weightBytes,
                                 step.launches}
                          : Json{name, step.bytes, step.transfer});
    }
    described.push_back({{"steps", std::move(steps)},
                         {"yields", stage.yields},
                         {"fetch_bytes", stage.fetchBytes},
                         {"weight_bytes", stage.weightBytes},
                         {"working_bytes", stage.workingBytes},
                         {"fixed_bytes", stage.fixedBytes}});
  }
  return toText({{"stages", std::move(described)},
                 {"transfers", transfers},
                 {"width", width},
                 {"assumed_size", assumedSize},
                 {"on_gpu", onGpu},
                 {"moved_bytes", movedBytes}});
}

static void require(bool holds) {
  if (!holds)
    throw std::range_error("a number is out of range");
}

static Workload::Step readStep(const Json &json, int64_t transfers) {
  const auto *name =
      std::ranges::find(kKindNames, json.at(0).get<std::string>());
  require(name != kKindNames.end());
  auto kind = static_cast<Kind>(name - kKindNames.begin());
  if (kind == Kind::Compute)
    return {kind,       0,          json.at(1), json.at(2),
            json.at(3), json.at(4), json.at(5)};
  int64_t transfer = json.at(2);
  require(kind == Kind::Yield || (transfer >= 0 && transfer < transfers));
  return {kind, transfer, json.at(1)};
}

static Workload readWorkload(const Json &json) {
  Workload workload{{},
                    json.at("transfers"),
                    json.at("width"),
                    json.at("assumed_size"),
                    json.at("on_gpu"),
                    json.value("moved_bytes", 0.0)};
  require(workload.transfers >= 0 && workload.transfers <= kMaxTransfers &&
          workload.width > 0 && workload.assumedSize > 0);
  for (const Json &stage : json.at("stages")) {
    workload.stages.push_back({{},
                               stage.at("yields"),
                               stage.at("fetch_bytes"),
                               stage.at("weight_bytes"),
                               stage.at("working_bytes"),
                               stage.at("fixed_bytes")});
    for (const Json &step : stage.at("steps"))
      workload.stages.back().steps.push_back(
          readStep(step, workload.transfers));
  }
  require(!workload.stages.empty());
  return workload;
}

std::optional<Workload> Workload::parse(std::string_view json) {
  try {
    return readJson(json, "", readWorkload);
  } catch (const Error &) {
    return std::nullopt;
  }
}
