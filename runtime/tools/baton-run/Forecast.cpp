// The profile that a run's time is predicted from, and the drawing of a run.

#include "Forecast.h"
#include "common/Json.h"
#include "common/Timeline.h"

#include <algorithm>
#include <map>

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
