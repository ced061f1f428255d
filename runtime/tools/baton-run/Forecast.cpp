// A run's predicted time, and the drawing of its measured one.

#include "Forecast.h"
#include "common/Json.h"
#include "common/Simulation.h"
#include "exec/Rank.h"

#include <cmath>

using namespace baton;

/// As baton-compile finds it.
static std::string getCacheDirectory(const Options &options) {
  constexpr std::string_view kFlag = "--cache-dir=";
  for (const std::string &flag : options.compileFlags)
    if (flag.starts_with(kFlag))
      return flag.substr(kFlag.size());
  auto get = [](const char *name) -> std::string {
    const char *value = std::getenv(name);
    return value ? value : "";
  };
  if (!get("BATON_CACHE_DIR").empty())
    return get("BATON_CACHE_DIR");
  if (get("XDG_CACHE_HOME").starts_with('/'))
    return get("XDG_CACHE_HOME") + "/baton";
  return get("HOME").empty() ? "" : get("HOME") + "/.cache/baton";
}

Profile baton::loadProfile(const Options &options, const Manifest &manifest) {
  if (options.profile.empty())
    return getLocalProfile(
        manifest.device == "cuda", getCacheDirectory(options),
        std::ranges::count(options.compileFlags, "--no-cache") == 0);
  std::string error;
  std::optional<Profile> profile = readProfile(options.profile, error);
  if (!profile)
    throw Error(Status::InvalidInput, error);
  return *profile;
}

std::optional<double> baton::predictSeconds(const Manifest &manifest,
                                            const std::vector<Tensor> &inputs,
                                            unsigned threads,
                                            const Profile &profile) {
  std::optional<Workload> workload = Workload::parse(manifest.workload);
  if (!workload)
    return std::nullopt;
  int64_t count = Rank::countMicrobatches(manifest, inputs);
  Plan plan{1,      count, manifest.chain, manifest.prefetch, manifest.overlaps,
            threads};
  if (count > 1)
    plan.batch = inputs[manifest.batchInput].type.shape[manifest.batchDim];
  // The work is taken to follow the size of the input with the batch.
  if (!inputs.empty()) {
    const Shape &declared = manifest.inputs[manifest.batchInput].shape;
    for (size_t dim = 0; dim < declared.size(); ++dim)
      if (declared[dim] == kDynamic)
        plan.scale *=
            static_cast<double>(inputs[manifest.batchInput].type.shape[dim]) /
            static_cast<double>(workload->assumedSize);
  }
  double seconds = predict(*workload, plan, profile).seconds;
  return std::isfinite(seconds) ? std::optional(seconds) : std::nullopt;
}

std::string baton::drawTrace(const std::vector<std::string> &events,
                             const Options &options) {
  using Lane = TimelineSpan::Lane;
  const std::map<std::string, Lane> lanes = {{"compute", Lane::Compute},
                                             {"send", Lane::Send},
                                             {"recv", Lane::Recv},
                                             {"collective", Lane::Collective},
                                             {"copy", Lane::Copy}};
  std::vector<TimelineSpan> spans;
  for (const std::string &part : events)
    for (const Json &event : Json::parse("[" + part + "]"))
      if (auto lane = lanes.find(event.value("cat", "")); lane != lanes.end()) {
        double begin = event.at("ts").get<double>() / 1e6;
        spans.push_back({event.at("pid"), lane->second,
                         event.at("args").at("microbatch"), begin,
                         begin + event.at("dur").get<double>() / 1e6});
      }
  std::filesystem::path model(options.model);
  std::string name =
      (model.has_filename() ? model : model.parent_path()).filename();
  // Through JSON, bytes that are not UTF-8 are replaced.
  return drawTimeline(std::move(spans),
                      Json::parse(toText(name)).get<std::string>() +
                          ", measured");
}
