// A GPU, real or simulated, and tensors on it with copies for the host.

#ifndef BATON_RUNTIME_TEST_CUDA_LIBRARYTEST_H
#define BATON_RUNTIME_TEST_CUDA_LIBRARYTEST_H

#include "common/Error.h"
#include "doubles/Floats.h"
#include "hal/Plugins.h"

#include <deque>
#include <gtest/gtest.h>
#include <random>

namespace baton::test {

using doubles::Float;
using Phase = Accelerator::Phase;

struct Array {
  double get(int64_t index) const { return load(type, bytes.data(), index); }
  void set(int64_t index, double value) {
    store(type, bytes.data(), index, value);
  }
  int64_t size() const { return std::ssize(bytes) / countBytes(type); }

  Float type;
  std::vector<std::byte> bytes;
  std::byte *allocation = nullptr;
  std::byte *device = nullptr;
};

class LibraryTest : public testing::Test {
protected:
  void SetUp() override {
    manifest.gemms.emplace_back();
    try {
      gpu = loadCudaDevice({manifest, ptx, 0, 0, std::chrono::seconds(60),
                            BATON_PLUGIN_DIRECTORY});
    } catch (const Error &error) {
      std::string_view why = error.what();
      if (why.find("finds no GPU") == why.npos &&
          why.find("libcuda.so") == why.npos)
        throw;
      GTEST_SKIP() << why;
    }
  }

  void TearDown() override {
    if (!gpu)
      return;
    gpu->finish();
    for (const Array &array : arrays)
      gpu->getMemory().deallocate(array.allocation);
    gpu.reset();
  }

  /// Random numbers between -1 and 1, `offset` elements past full alignment.
  Array &makeArray(Float type, int64_t count, int64_t offset = 0) {
    Array &array = arrays.emplace_back(
        Array{type, std::vector<std::byte>(count * countBytes(type))});
    for (int64_t i = 0; i < count; ++i)
      array.set(i, std::uniform_real_distribution(-1.0, 1.0)(random));
    array.allocation =
        gpu->getMemory().allocate((count + offset + 1) * countBytes(type));
    array.device = array.allocation + offset * countBytes(type);
    upload(array);
    return array;
  }

  void upload(const Array &array) {
    gpu->computeAfter(
        gpu->upload(array.device, array.bytes.data(), array.bytes.size(), 0));
  }

  /// Also checks that the gaps between a result's elements are untouched.
  void expectOnGpu(const Array &array, const std::vector<double> &expected,
                   double tolerance) {
    Array found = array;
    gpu->wait(
        gpu->download(found.bytes.data(), array.device, array.bytes.size(), 0));
    for (int64_t i = 0; i < found.size(); ++i)
      ASSERT_NEAR(found.get(i), expected[i],
                  tolerance * (1 + std::abs(expected[i])))
          << "element " << i;
  }

  static std::vector<double> widen(const Array &array) {
    std::vector<double> values(array.size());
    for (int64_t i = 0; i < array.size(); ++i)
      values[i] = array.get(i);
    return values;
  }

  /// A few roundings to that type, and too little to pass for TF32.
  static double getTolerance(Float type) {
    return std::array{1e-5, 1e-13, 4e-3, 3e-2}.at(static_cast<size_t>(type));
  }

  /// As a rank does before it runs.
  void rehearse(const std::function<void()> &work) {
    for (Phase phase : {Phase::Sizing, Phase::Capturing}) {
      gpu->setPhase(phase);
      work();
    }
    gpu->setPhase(Phase::Running);
  }

  Manifest manifest;
  std::string ptx;
  std::unique_ptr<Accelerator> gpu;
  std::deque<Array> arrays;
  std::mt19937 random{static_cast<unsigned>(
      testing::UnitTest::GetInstance()->current_test_info()->line())};
};

} // namespace baton::test

#endif // BATON_RUNTIME_TEST_CUDA_LIBRARYTEST_H
