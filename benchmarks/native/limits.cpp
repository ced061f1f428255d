// Prints what so many threads can do at best: flops in f32, and bytes read from
// main memory, each in a second.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>
#include <thread>
#include <vector>

#if defined(__AVX512F__)
constexpr size_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kVectorBytes)));

constexpr size_t kSums = 12, kSteps = 5'000'000, kBytes = size_t{1} << 28;
constexpr size_t kVectors = kBytes / kVectorBytes;
static volatile float sink = 1;

static void multiply() {
  std::array<Vector, kSums> sums{};
  Vector factor = Vector{} + sink / 2;
  for (Vector &sum : sums)
    sum += sink;
  for (size_t step = 0; step < kSteps; ++step)
#pragma GCC unroll 12
    for (Vector &sum : sums)
      sum = sum * factor + factor;
  for (Vector sum : sums)
    sink = sum[0] / sum[1];
}

/// Some CPUs fetch faster from several places at once.
template <size_t Streams>
static void read(const Vector *data) {
  constexpr size_t kCount = kVectors / Streams;
  std::array<Vector, 4> sums{};
  for (size_t i = 0; i < kCount; i += 4)
#pragma GCC unroll 16
    for (size_t j = 0; j < 4 * Streams; ++j)
      sums[j % 4] += data[j / 4 * kCount + i + j % 4];
  Vector total = sums[0] + sums[1] + sums[2] + sums[3];
  for (size_t lane = 0; lane < kVectorBytes / 4; ++lane)
    sink = total[lane];
}

/// The median of several tries.
template <typename Work>
static double time(size_t threads, Work work) {
  std::array<double, 5> seconds{};
  for (double &each : seconds) {
    auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (size_t thread = 0; thread < threads; ++thread)
      team.emplace_back(work, thread);
    team.clear();
    each =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
            .count();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

int main(int count, char **arguments) {
  size_t threads = count > 1 ? std::strtoul(arguments[1], nullptr, 10) : 1;
  auto *data =
      static_cast<Vector *>(std::aligned_alloc(2 << 20, threads * kBytes));
  madvise(data, threads * kBytes, MADV_HUGEPAGE);
  std::fill_n(data, threads * kVectors, Vector{} + 1);
  double flops = 2.0 * kSums * kSteps * kVectorBytes / sizeof(float) /
                 time(threads, [](size_t) { multiply(); });
  double seconds = 1e9;
  for (auto *reader : {read<1>, read<2>, read<4>})
    seconds = std::min(seconds, time(threads, [&](size_t thread) {
                         reader(data + thread * kVectors);
                       }));
  auto team = static_cast<double>(threads);
  std::printf("%g %g\n", team * flops, team * kBytes / seconds);
  std::free(data);
}
