// Reads, writes and caches profiles.

#include "common/Profile.h"
#include "common/Json.h"

#include <filesystem>
#include <fstream>
#include <sched.h>
#include <sys/utsname.h>
#include <thread>
#include <unistd.h>

using namespace baton;
namespace fs = std::filesystem;

constexpr size_t kMaxProfileBytes = 1 << 16;

/// Calls `visit` with the key and the field of each number.
static void forEachNumber(auto &profile, auto visit) {
  visit("flops_per_second", profile.flopsPerSecond);
  visit("memory_bytes_per_second", profile.memoryBytesPerSecond);
  visit("cache_bytes_per_second", profile.cacheBytesPerSecond);
  visit("cache_bytes", profile.cacheBytes);
  visit("fetch_bytes_per_second", profile.fetchBytesPerSecond);
  visit("launch_seconds", profile.launchSeconds);
  visit("cores", profile.cores);
  visit("ranks_per_host", profile.ranksPerHost);
  visit("local_bytes_per_second", profile.localLink.bytesPerSecond);
  visit("local_latency_seconds", profile.localLink.latencySeconds);
  visit("network_bytes_per_second", profile.networkLink.bytesPerSecond);
  visit("network_latency_seconds", profile.networkLink.latencySeconds);
}

std::string Profile::toJson() const {
  Json json;
  forEachNumber(*this, [&](const char *key, auto value) { json[key] = value; });
  return toText(json, 2);
}

static Profile parseProfile(const Json &json, const std::string &complaint) {
  Json unread = json.get<Json::object_t>();
  Profile profile;
  profile.flopsPerSecond = json.at("flops_per_second");
  profile.memoryBytesPerSecond = json.at("memory_bytes_per_second");
  profile.cacheBytesPerSecond = profile.memoryBytesPerSecond;
  forEachNumber(profile, [&](const std::string &key, auto &value) {
    if (unread.erase(key) == 0)
      return;
    json.at(key).get_to(value);
    double least = key.ends_with("per_second") ? 1 : 0;
    if (value < least || value > 1e18)
      throw Error(Status::InvalidInput, complaint, ": ", key, " must be from ",
                  least, " to 1e18, not ", value);
  });
  if (!unread.empty())
    throw Error(Status::InvalidInput, complaint, ": it has the unknown key \"",
                unread.begin().key(), "\"; docs/planner.md lists them");
  // A cluster that names no hosts has a rank on each.
  if (!json.contains("ranks_per_host") &&
      json.contains("network_bytes_per_second"))
    profile.ranksPerHost = 1;
  return profile;
}

std::optional<Profile> baton::readProfile(const std::string &path,
                                          std::string &error) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxProfileBytes + 1, '\0');
  if (file)
    text.resize(file.read(text.data(), std::ssize(text)).gcount());
  std::string complaint = path + ": this is not a profile";
  try {
    if (!file.is_open() || file.bad())
      throw Error(Status::InvalidInput, path, ": cannot read the profile: ",
                  std::generic_category().message(errno));
    if (text.size() > kMaxProfileBytes)
      throw Error(Status::InvalidInput, complaint, ": it has more than ",
                  kMaxProfileBytes, " bytes");
    return readJson(text, complaint, [&](const Json &json) {
      return parseProfile(json, complaint);
    });
  } catch (const Error &failure) {
    error = failure.what();
    return std::nullopt;
  }
}

static Profile getA100() {
  Profile profile;
  profile.flopsPerSecond = 17e12;
  profile.memoryBytesPerSecond = profile.cacheBytesPerSecond = 1.3e12;
  profile.fetchBytesPerSecond = 22e9;
  profile.launchSeconds = 3e-6;
  profile.localLink = {100e9, 1e-5};
  return profile;
}

/// Hosts may share a home directory.
static std::string nameProfile() {
  utsname system = {};
  uname(&system);
  std::string identity = system.nodename;
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();)
    if (line.starts_with("model") || line.starts_with("flags"))
      identity += line;
  return concat("machine-", std::hex, std::hash<std::string>()(identity),
                ".json");
}

static int64_t countCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0
             ? CPU_COUNT(&cores)
             : std::thread::hardware_concurrency();
}

Profile baton::getLocalProfile(bool onGpu, const std::string &cacheDirectory,
                               bool mayStore) {
  if (onGpu)
    return getA100();
  fs::path path = fs::path(cacheDirectory) / nameProfile();
  std::string ignored;
  std::optional<Profile> profile;
  if (!cacheDirectory.empty())
    profile = readProfile(path, ignored);
  if (!profile) {
    profile = measureHost();
    std::error_code error;
    if (mayStore && !cacheDirectory.empty()) {
      fs::create_directories(cacheDirectory, error);
      fs::path part = concat(path.string(), '.', getpid());
      if ((std::ofstream(part) << profile->toJson() << '\n').flush())
        fs::rename(part, path, error);
      fs::remove(part, error);
    }
  }
  profile->cores = countCores();
  return *profile;
}
