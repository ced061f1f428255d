// How fast a machine or a cluster is.

#ifndef BATON_RUNTIME_COMMON_PROFILE_H
#define BATON_RUNTIME_COMMON_PROFILE_H

#include <cstdint>
#include <optional>
#include <string>

namespace baton {

struct Profile {
  struct Link {
    double getSeconds(double bytes) const {
      return latencySeconds + bytes / bytesPerSecond;
    }

    double bytesPerSecond = 10e9;
    double latencySeconds = 2e-6;
  };

  /// Of one thread, or of one GPU.
  double flopsPerSecond = 80e9;
  double memoryBytesPerSecond = 16e9;
  double cacheBytesPerSecond = 40e9;
  /// Weights of up to this size stay in the cache.
  double cacheBytes = 16 << 20;
  /// For streamed weights: packing on the host, and uploading on a GPU.
  double fetchBytesPerSecond = 4e9;
  double launchSeconds = 1e-7;
  /// The compute threads of a host, which its ranks share; 0 for one a rank.
  int64_t cores = 0;
  /// 0 if all are on one.
  int64_t ranksPerHost = 0;
  Link localLink{};
  Link networkLink{};

  const Link &getLink(int64_t rank, int64_t peer) const {
    return ranksPerHost > 0 && rank / ranksPerHost != peer / ranksPerHost
               ? networkLink
               : localLink;
  }
  int64_t countNeighbours(int64_t ranks) const {
    return ranksPerHost > 0 && ranksPerHost < ranks ? ranksPerHost : ranks;
  }
  int64_t shareCores(int64_t ranks) const {
    return cores > countNeighbours(ranks) ? cores / countNeighbours(ranks) : 1;
  }

  std::string toJson() const;
};

/// Sets `error` if it gives nothing. Neither of these throws.
std::optional<Profile> readProfile(const std::string &path, std::string &error);

/// This host's, measured once and kept in `cacheDirectory` if it `mayStore`. A
/// GPU is not measured, but taken to be an A100.
Profile getLocalProfile(bool onGpu, const std::string &cacheDirectory,
                        bool mayStore);

/// Takes about a fifth of a second.
Profile measureHost();

} // namespace baton

#endif // BATON_RUNTIME_COMMON_PROFILE_H
