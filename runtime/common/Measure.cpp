// Measures this host with loops like those of Baton's kernels.

#include "common/Profile.h"

#include <algorithm>
#include <cstring>
#include <ctime>
#include <unistd.h>
#include <vector>

using namespace baton;

constexpr size_t kDepth = 1024;
constexpr size_t kMostColumns = 48;
/// What a whole GEMM reaches of its tile's rate.
constexpr double kGemmShare = 0.95;

/// The best rate of a few tries. The clock is the thread's own, so that other
/// work on its core does not count.
static double measureRate(int tries, auto work) {
  auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) +
           1e-9 * static_cast<double>(time.tv_nsec);
  };
  double best = 1;
  for (int attempt = 0; attempt < tries; ++attempt) {
    double start = now();
    double amount = work();
    best = std::max(best, amount / std::max(now() - start, 1e-6));
  }
  return best;
}

/// Sweeps a panel past a register tile, and returns the flops.
template <size_t Lanes>
[[gnu::always_inline]] static inline double sweep(float *data) {
  // AVX-512 has twice the registers, and needs them to keep up with its cache.
  constexpr size_t kRows = Lanes == 16 ? 8 : 5;
  constexpr size_t kVectors = Lanes == 16 ? 3 : 2;
  constexpr int kSweeps = 10000 / (kRows * kVectors);
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  for (int round = 0; round < kSweeps; ++round) {
    Vector sums[kRows * kVectors] = {};
#pragma GCC unroll 4
    for (size_t k = 0; k < kDepth; ++k) {
      Vector panel[kVectors];
#pragma GCC unroll 3
      for (size_t i = 0; i < kVectors; ++i)
        std::memcpy(&panel[i], data + (k * kVectors + i) * Lanes,
                    sizeof(Vector));
#pragma GCC unroll 24
      for (size_t i = 0; i < kRows * kVectors; ++i)
        sums[i] += panel[i % kVectors] * data[i / kVectors * kDepth + k];
    }
#pragma GCC unroll 24
    for (size_t i = 0; i < kRows * kVectors; ++i)
      std::memcpy(data + i * Lanes, &sums[i], sizeof(Vector));
  }
  return 2.0 * kSweeps * kDepth * kRows * kVectors * Lanes;
}

#ifdef __x86_64__
[[gnu::target("avx512f,fma")]] static double sweepAvx512(float *data) {
  return sweep<16>(data);
}
[[gnu::target("avx2,fma")]] static double sweepAvx2(float *data) {
  return sweep<8>(data);
}
#endif

static double sweepWidest(float *data) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f"))
    return sweepAvx512(data);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return sweepAvx2(data);
#endif
  return sweep<4>(data);
}

/// Bytes read and written each second.
static double measureCopies(size_t bytes) {
  std::vector<char> from(bytes, 1), to(bytes, 2);
  return measureRate(2, [&] {
    std::memcpy(to.data(), from.data(), bytes);
    from[0] = static_cast<volatile char &>(to[bytes - 1]);
    return 2.0 * static_cast<double>(bytes);
  });
}

/// Bytes read each second, at four places at once, as a kernel reads a weight.
static double measureReads(size_t bytes, int sweeps) {
  using Vector [[gnu::vector_size(16)]] = uint64_t;
  constexpr size_t kStreams = 4, kLine = 64;
  std::vector<char> data(bytes, 1);
  size_t part = bytes / kStreams;
  return measureRate(3, [&] {
    for (int round = 0; round < sweeps; ++round) {
      Vector sums[kStreams] = {};
      for (size_t at = 0; at < part; at += kLine)
#pragma GCC unroll 4
        for (size_t stream = 0; stream < kStreams; ++stream) {
          // A part of a cache line costs as much as the whole.
          Vector some;
          std::memcpy(&some, &data[stream * part + at], sizeof some);
          sums[stream] += some;
        }
      Vector total = sums[0] + sums[1] + sums[2] + sums[3];
      static_cast<volatile char &>(data[0]) =
          static_cast<char>(total[0] + total[1]);
    }
    return static_cast<double>(bytes) * sweeps;
  });
}

Profile baton::measureHost() {
  Profile profile;
  std::vector<float> zeros(kDepth * kMostColumns);
  profile.flopsPerSecond =
      kGemmShare * measureRate(40, [&] { return sweepWidest(zeros.data()); });
  profile.cacheBytesPerSecond = measureReads(size_t{1} << 20, 32);
  profile.memoryBytesPerSecond = measureReads(size_t{96} << 20, 1);
#ifdef _SC_LEVEL3_CACHE_SIZE
  // A virtual machine may report the cache of a whole socket.
  if (long bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0)
    profile.cacheBytes = std::min(static_cast<double>(bytes), 0x1p25) / 2;
#endif
  double copying = measureCopies(size_t{48} << 20);
  profile.fetchBytesPerSecond = copying / 5;
  profile.localLink.bytesPerSecond = copying / 2;
  return profile;
}
