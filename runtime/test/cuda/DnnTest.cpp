// Attention and convolutions through cuDNN, against sums on the host.

#include "LibraryTest.h"

#include <algorithm>
#include <optional>
#include <unistd.h>

using namespace baton;
using namespace baton::test;

using Index = std::array<int64_t, 4>;
/// A tensor's dimensions, from the innermost.
using Order = std::array<int, 4>;
constexpr Order kPlain = {3, 2, 1, 0};
constexpr Order kHeadsInside = {3, 1, 2, 0};
constexpr Order kChannelsLast = {1, 3, 2, 0};

namespace {
struct Tensor4 {
  int64_t locate(const Index &index) const {
    int64_t offset = 0;
    for (int dim = 0; dim < 4; ++dim)
      offset += index[dim] % view.sizes[dim] * view.strides[dim];
    return offset;
  }
  double get(const Index &index) const { return array->get(locate(index)); }
  void forEach(auto visit) const {
    for (int64_t a = 0; a < view.sizes[0]; ++a)
      for (int64_t b = 0; b < view.sizes[1]; ++b)
        for (int64_t c = 0; c < view.sizes[2]; ++c)
          for (int64_t d = 0; d < view.sizes[3]; ++d)
            visit(Index{a, b, c, d});
  }

  Array *array = nullptr;
  BatonStrided view{};
};

template <typename Work>
struct Trial {
  Work work;
  const Array *out;
  std::vector<double> expected;
};

struct Attention {
  Float type = Float::Bf16;
  int64_t batch = 2, heads = 4, keyHeads = 4, queries = 19, keys = 19;
  int64_t features = 16, valueFeatures = 16;
  bool isCausal = false;
  /// The bias's first three sizes. A third of its elements are -inf.
  std::optional<std::array<int64_t, 3>> bias = std::nullopt;
  /// A query whose bias is all -inf.
  int64_t blind = -1;
  Order order = kPlain;
  /// In elements: after each row, and before each tensor.
  int64_t gap = 0, offset = 0;
};

struct Convolution {
  Float type = Float::F32;
  int64_t batch = 2, channels = 8, features = 16, groups = 1;
  std::array<int64_t, 2> size = {9, 7}, window = {3, 2};
  std::array<int64_t, 2> padding = {0, 0}, strides = {1, 1}, dilations = {1, 1};
  Order order = kPlain, filterOrder = kPlain;
  int64_t gap = 0, offset = 0;
};

class Dnn : public LibraryTest {
protected:
  Tensor4 makeTensor(Float type, const Index &sizes, const Order &order,
                     int64_t gap = 0, int64_t offset = 0);
  Trial<BatonAttention> make(const Attention &shape);
  Trial<BatonConvolution> make(const Convolution &shape);

  bool offer(const BatonAttention &work) { return gpu->attend(work, {}); }
  bool offer(const BatonConvolution &work) { return gpu->convolve(work, {}); }
  void expectResult(const auto &each) {
    expectOnGpu(*each.out, each.expected, getTolerance(each.out->type));
  }
  void check(const auto &shape) {
    auto each = make(shape);
    ASSERT_TRUE(offer(each.work));
    expectResult(each);
  }
  void expectRefused(const auto &shape) {
    auto each = make(shape);
    EXPECT_FALSE(offer(each.work));
    expectOnGpu(*each.out, widen(*each.out), 0);
  }
};
} // namespace

Tensor4 Dnn::makeTensor(Float type, const Index &sizes, const Order &order,
                        int64_t gap, int64_t offset) {
  BatonStrided view{};
  int64_t count = 1;
  for (int dim : order) {
    view.sizes[dim] = sizes[dim];
    // Nothing may depend on the stride of a size of 1.
    view.strides[dim] = sizes[dim] == 1 ? 3 : count;
    count = count * sizes[dim] + (dim == order[0] ? gap : 0);
  }
  Array &array = makeArray(type, count, offset);
  view.data = array.device;
  return {&array, view};
}

Trial<BatonAttention> Dnn::make(const Attention &shape) {
  auto makePart = [&](int64_t heads, int64_t positions, int64_t features) {
    return makeTensor(shape.type, {shape.batch, heads, positions, features},
                      shape.order, shape.gap, shape.offset);
  };
  Tensor4 queries = makePart(shape.heads, shape.queries, shape.features);
  Tensor4 keys = makePart(shape.keyHeads, shape.keys, shape.features);
  Tensor4 values = makePart(shape.keyHeads, shape.keys, shape.valueFeatures);
  Tensor4 out = makePart(shape.heads, shape.queries, shape.valueFeatures);
  Tensor4 bias;
  if (shape.bias) {
    auto [batch, heads, rows] = *shape.bias;
    bias = makeTensor(shape.type, {batch, heads, rows, shape.keys}, kPlain);
    bias.forEach([&](const Index &at) {
      if (at[2] == shape.blind || (at[3] > 0 && random() % 3 == 0))
        bias.array->set(bias.locate(at), -INFINITY);
    });
    upload(*bias.array);
    if (rows == 1) {
      bias.view.sizes[2] = shape.queries;
      bias.view.strides[2] = 0;
    }
  }

  constexpr double kScale = 0.7;
  std::vector<double> expected = widen(*out.array);
  out.forEach([&](const Index &at) {
    auto [b, h, i, feature] = at;
    int64_t group = h / (shape.heads / shape.keyHeads);
    double total = 0, sum = 0;
    for (int64_t j = 0; j < shape.keys && (j <= i || !shape.isCausal); ++j) {
      double score = shape.bias ? bias.get({b, h, i, j}) : 0;
      for (int64_t k = 0; k < shape.features; ++k)
        score +=
            kScale * queries.get({b, h, i, k}) * keys.get({b, group, j, k});
      total += std::exp(score);
      sum += std::exp(score) * values.get({b, group, j, feature});
    }
    expected[out.locate(at)] = total > 0 ? sum / total : 0;
  });
  return {{static_cast<int64_t>(shape.type), kScale, shape.isCausal,
           queries.view, keys.view, values.view, bias.view, out.view},
          out.array,
          expected};
}

Trial<BatonConvolution> Dnn::make(const Convolution &shape) {
  auto getOutSize = [&](int dim) {
    int64_t reach = (shape.window[dim] - 1) * shape.dilations[dim] + 1;
    return (shape.size[dim] + 2 * shape.padding[dim] - reach) /
               shape.strides[dim] +
           1;
  };
  int64_t depth = shape.channels / shape.groups;
  Tensor4 image = makeTensor(
      shape.type, {shape.batch, shape.channels, shape.size[0], shape.size[1]},
      shape.order, shape.gap, shape.offset);
  Tensor4 filter = makeTensor(
      shape.type, {shape.features, depth, shape.window[0], shape.window[1]},
      shape.filterOrder);
  Tensor4 out = makeTensor(
      shape.type, {shape.batch, shape.features, getOutSize(0), getOutSize(1)},
      shape.order, shape.gap, shape.offset);

  std::vector<double> expected = widen(*out.array);
  out.forEach([&](const Index &at) {
    auto [n, f, row, column] = at;
    int64_t first = f / (shape.features / shape.groups) * depth;
    double sum = 0;
    for (int64_t i = 0; i < shape.window[0]; ++i)
      for (int64_t j = 0; j < shape.window[1]; ++j) {
        int64_t y =
            row * shape.strides[0] + i * shape.dilations[0] - shape.padding[0];
        int64_t x = column * shape.strides[1] + j * shape.dilations[1] -
                    shape.padding[1];
        if (y < 0 || y >= shape.size[0] || x < 0 || x >= shape.size[1])
          continue;
        for (int64_t c = 0; c < depth; ++c)
          sum += image.get({n, first + c, y, x}) * filter.get({f, c, i, j});
      }
    expected[out.locate(at)] = sum;
  });
  return {{static_cast<int64_t>(shape.type),
           {shape.padding[0], shape.padding[1]},
           {shape.strides[0], shape.strides[1]},
           {shape.dilations[0], shape.dilations[1]},
           image.view,
           filter.view,
           out.view},
          out.array,
          expected};
}

TEST_F(Dnn, AttendsInBothTypes) {
  for (Float type : {Float::F16, Float::Bf16})
    for (bool isCausal : {false, true})
      check(Attention{.type = type, .isCausal = isCausal});
}

TEST_F(Dnn, AttendsWithOtherLengths) {
  check(Attention{.queries = 5, .keys = 70, .isCausal = true});
  check(Attention{.queries = 70, .keys = 5, .isCausal = true});
  check(Attention{.batch = 1, .queries = 1, .keys = 131});
}

TEST_F(Dnn, AttendsWithGroupedKeysAndGaps) {
  check(Attention{.heads = 6, .keyHeads = 2, .order = kHeadsInside, .gap = 8});
  check(Attention{.keyHeads = 1, .features = 24, .valueFeatures = 8});
}

TEST_F(Dnn, AttendsWithEachShapeOfBias) {
  for (std::array<int64_t, 3> sizes :
       {std::array<int64_t, 3>{2, 4, 19}, {1, 4, 19}, {2, 1, 19}, {2, 1, 1}})
    check(Attention{.isCausal = sizes[0] == 1, .bias = sizes});
}

TEST_F(Dnn, GivesZerosToAQueryThatSeesNoKey) {
  for (Float type : {Float::F16, Float::Bf16})
    check(Attention{.type = type, .bias = {{1, 1, 19}}, .blind = 7});
}

TEST_F(Dnn, LeavesAttentionOutsideItsLimits) {
  expectRefused(Attention{.type = Float::F32});
  expectRefused(Attention{.keys = 1});
  expectRefused(Attention{.features = 12, .valueFeatures = 12, .gap = 4});
  expectRefused(Attention{.queries = 1, .features = 264});
  expectRefused(Attention{.gap = 4});
  expectRefused(Attention{.offset = 4});
  expectRefused(Attention{.order = {2, 3, 1, 0}});
}

TEST_F(Dnn, ConvolvesInEachTypeAndLayout) {
  for (Float type : {Float::F32, Float::F64, Float::F16, Float::Bf16})
    for (Order order : {kPlain, kChannelsLast}) {
      check(Convolution{.type = type, .order = order, .filterOrder = order});
      check(Convolution{.type = type,
                        .groups = 2,
                        .padding = {2, 1},
                        .strides = {2, 1},
                        .dilations = {1, 3},
                        .order = order,
                        .filterOrder = order});
    }
}

TEST_F(Dnn, ConvolvesOddTensors) {
  check(Convolution{.groups = 8, .order = kChannelsLast});
  check(Convolution{
      .batch = 1, .channels = 1, .size = {1, 20}, .window = {1, 1}});
  check(Convolution{.order = kChannelsLast, .gap = 8});
  check(Convolution{});
  check(Convolution{.offset = 1});
}

TEST_F(Dnn, LeavesConvolutionsOutsideItsLimits) {
  expectRefused(Convolution{.filterOrder = {0, 1, 3, 2}});
  expectRefused(Convolution{.batch = 0});
}

TEST_F(Dnn, KeepsEarlierWorkspacesForReplay) {
  auto attention = make(Attention{});
  auto small = make(Convolution{.type = Float::F16});
  auto large = make(Convolution{.type = Float::F16, .size = {40, 20}});
  auto offerAll = [&] {
    EXPECT_TRUE(offer(attention.work) && offer(small.work) &&
                offer(large.work));
  };
  rehearse(offerAll);
  for (const Array *out : {attention.out, small.out, large.out})
    upload(*out);
  offerAll();
  expectResult(attention);
  expectResult(small);
  expectResult(large);
}

TEST_F(Dnn, PlansNothingInARun) {
  auto rehearsed = make(Attention{});
  auto moved = make(Attention{});
  auto longer = make(Attention{.queries = 20});
  rehearse([&] { offer(rehearsed.work); });
  EXPECT_FALSE(offer(longer.work));
  ASSERT_TRUE(offer(moved.work));
  expectResult(moved);
}

TEST_F(Dnn, StopsCompilingForLengthsThatKeepGrowing) {
  for (int64_t keys = 2; keys < 10; ++keys)
    check(Attention{.queries = 1, .keys = keys});
  expectRefused(Attention{.queries = 1, .keys = 10});
  check(Attention{.queries = 1, .keys = 2});
  check(Attention{});
}

TEST_F(Dnn, SaysOnceThatItIsMissing) {
  namespace fs = std::filesystem;
  fs::path directory =
      fs::path(testing::TempDir()) / concat("baton-no-cudnn-", getpid());
  fs::create_directory(directory);
  fs::create_symlink(fs::path(BATON_PLUGIN_DIRECTORY) / "libbaton-cuda.so",
                     directory / "libbaton-cuda.so");
  auto work = make(Attention{}).work;
  testing::internal::CaptureStderr();
  for (int rank : {0, 1}) {
    auto other = loadCudaDevice(
        {manifest, ptx, rank, 0, std::chrono::seconds(60), directory});
    EXPECT_FALSE(other->attend(work, {}));
    EXPECT_FALSE(other->attend(work, {}));
  }
  std::string said = testing::internal::GetCapturedStderr();
  fs::remove_all(directory);
  EXPECT_EQ(std::ranges::count(said, '\n'), 1);
  EXPECT_NE(said.find("built without cuDNN; install cuDNN"), said.npos) << said;
}
