// Judges and computes the graphs that the double of cuDNN is given.

#include "DnnGraphs.h"
#include "Floats.h"
#include "Gpu.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <numeric>

using namespace doubles;
using namespace doubles::dnn;

namespace {
struct View {
  explicit View(const Node &tensor)
      : sizes(tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        strides(tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)) {
    constexpr std::array kTypes = {CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE,
                                   CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16};
    type = static_cast<Float>(
        std::ranges::find(kTypes, tensor.get(CUDNN_ATTR_TENSOR_DATA_TYPE)) -
        kTypes.begin());
  }
  View(const Node &tensor, const Arguments &arguments) : View(tensor) {
    data = resolve(arguments.addresses.at(&tensor), getBytes());
  }

  int64_t locate(int64_t a, int64_t b, int64_t c, int64_t d) const {
    return a * strides[0] + b * strides[1] + c * strides[2] + d * strides[3];
  }
  int64_t getBytes() const {
    return (locate(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1, sizes[3] - 1) +
            1) *
           countBytes(type);
  }

  const std::vector<int64_t> &sizes;
  const std::vector<int64_t> &strides;
  Float type;
  std::byte *data = nullptr;
};

/// One head's part of a tensor of attention. A size of 1 is repeated.
struct Matrix {
  Matrix(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), values(rows * columns) {}
  float &at(int64_t row, int64_t column) {
    return values[(rows > 1 ? row : 0) * columns + (columns > 1 ? column : 0)];
  }
  void fill(auto compute) {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        values[row * columns + column] = compute(row, column);
  }

  int64_t rows, columns;
  std::vector<float> values;
};

/// Follows the operations for one of the batch's heads.
struct Head {
  Matrix &read(const Node &tensor);
  Matrix &make(const Node &tensor);
  void multiply(const Node &operation);
  void reduce(const Node &operation);
  void apply(const Node &operation);

  const Arguments &arguments;
  int64_t batch, head, heads;
  std::map<const Node *, Matrix> matrices;
};
} // namespace

static const auto &getOperations(const Node &graph) {
  return graph.links.at(CUDNN_ATTR_OPERATIONGRAPH_OPS);
}

static bool isConvolution(const Node &graph) {
  return getOperations(graph)[0]->kind ==
         CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
}

/// Queries, transposed keys, values and out.
static std::array<const Node *, 4> getAttended(const Node &graph) {
  const Node &first = *getOperations(graph).front();
  const Node &last = *getOperations(graph).back();
  return {&first.follow(CUDNN_ATTR_OPERATION_MATMUL_ADESC),
          &first.follow(CUDNN_ATTR_OPERATION_MATMUL_BDESC),
          &last.follow(CUDNN_ATTR_OPERATION_MATMUL_BDESC),
          &last.follow(CUDNN_ATTR_OPERATION_MATMUL_CDESC)};
}

static View getImage(const Node &graph) {
  return View(getOperations(graph)[0]->follow(
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X));
}

bool dnn::hasEngine(const Node &graph, bool hasTensorCores) {
  if (isConvolution(graph))
    return !hasTensorCores || getImage(graph).type != Float::F64;
  View queries(*getAttended(graph)[0]), values(*getAttended(graph)[2]);
  return hasTensorCores && countBytes(queries.type) == 2 &&
         queries.sizes[1] % values.sizes[1] == 0 &&
         std::max(queries.sizes[3], values.sizes[3]) <= 256;
}

int64_t dnn::getWorkspaceBytes(const Node &graph) {
  return isConvolution(graph) ? getImage(graph).getBytes() : 256;
}

static void checkAttention(const Node &graph) {
  std::array tensors = getAttended(graph);
  for (const Node *tensor : tensors) {
    View view(*tensor);
    size_t features = tensor == tensors[1] ? 2 : 3;
    if (tensor->get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) < 16 ||
        view.strides[features] != 1 ||
        (view.sizes[features] | view.strides[0] | view.strides[1] |
         view.strides[5 - features]) %
                8 !=
            0)
      breach("attention's rows are not whole and aligned runs of 16 bytes");
  }
}

Arguments dnn::bind(const Node &graph, const Node &pack) {
  if (!isConvolution(graph))
    checkAttention(graph);
  const auto &ids = pack.numbers.at(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  Arguments arguments;
  for (const auto &operation : getOperations(graph))
    for (const auto &[name, links] : operation->links) {
      const Node &tensor = *links[0];
      if (tensor.kind != CUDNN_BACKEND_TENSOR_DESCRIPTOR ||
          tensor.numbers.contains(CUDNN_ATTR_TENSOR_IS_VIRTUAL))
        continue;
      int64_t address = pack.get(
          CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
          std::ranges::find(ids, tensor.get(CUDNN_ATTR_TENSOR_UNIQUE_ID)) -
              ids.begin());
      if (tensor.numbers.contains(CUDNN_ATTR_TENSOR_IS_BY_VALUE))
        arguments.scalars[&tensor] = *std::bit_cast<const float *>(address);
      else if (address % tensor.get(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) != 0)
        breach("a tensor is less aligned than cuDNN was told");
      arguments.addresses[&tensor] = address;
    }
  return arguments;
}

Matrix &Head::make(const Node &tensor) {
  View view(tensor);
  return matrices.try_emplace(&tensor, view.sizes[2], view.sizes[3])
      .first->second;
}

Matrix &Head::read(const Node &tensor) {
  if (matrices.contains(&tensor))
    return matrices.at(&tensor);
  Matrix &matrix = make(tensor);
  if (arguments.scalars.contains(&tensor)) {
    matrix.values[0] = arguments.scalars.at(&tensor);
    return matrix;
  }
  View view(tensor, arguments);
  int64_t start =
      view.locate(batch % view.sizes[0], head * view.sizes[1] / heads, 0, 0);
  matrix.fill([&](int64_t row, int64_t column) {
    return load(view.type, view.data, start + view.locate(0, 0, row, column));
  });
  return matrix;
}

void Head::multiply(const Node &operation) {
  Matrix &left = read(operation.follow(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  Matrix &right = read(operation.follow(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  Matrix &out = make(operation.follow(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  for (int64_t row = 0; row < out.rows; ++row)
    for (int64_t k = 0; k < left.columns; ++k) {
      float *__restrict to = &out.at(row, 0);
      const float *from = &right.at(k, 0);
      float factor = left.at(row, k);
      for (int64_t column = 0; column < out.columns; ++column)
        to[column] += factor * from[column];
    }
}

void Head::reduce(const Node &operation) {
  Matrix &in = read(operation.follow(CUDNN_ATTR_OPERATION_REDUCTION_XDESC));
  bool isSum =
      operation.follow(CUDNN_ATTR_OPERATION_REDUCTION_DESC)
          .get(CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
  make(operation.follow(CUDNN_ATTR_OPERATION_REDUCTION_YDESC))
      .fill([&](int64_t row, int64_t) {
        float *first = &in.at(row, 0);
        float *end = first + in.columns;
        // These two floors give zeros for a query that sees no key.
        return isSum ? std::max(std::accumulate(first, end, 0.0F), FLT_MIN)
                     : std::max(*std::max_element(first, end), -FLT_MAX);
      });
}

void Head::apply(const Node &operation) {
  auto input = [&](Node::Name name) {
    return operation.links.contains(name) ? &read(operation.follow(name))
                                          : nullptr;
  };
  Matrix *x = input(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  Matrix *b = input(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  Matrix *t = input(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
  const Node &function =
      operation.follow(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  int64_t mode = function.get(CUDNN_ATTR_POINTWISE_MODE);
  bool countsRows = mode == CUDNN_POINTWISE_GEN_INDEX &&
                    function.get(CUDNN_ATTR_POINTWISE_AXIS) == 2;
  make(operation.follow(CUDNN_ATTR_OPERATION_POINTWISE_YDESC))
      .fill([&](int64_t i, int64_t j) -> float {
        switch (mode) {
        case CUDNN_POINTWISE_ADD:
          return x->at(i, j) + b->at(i, j);
        case CUDNN_POINTWISE_SUB:
          return x->at(i, j) - b->at(i, j);
        case CUDNN_POINTWISE_MUL:
          return x->at(i, j) * b->at(i, j);
        case CUDNN_POINTWISE_DIV:
          return x->at(i, j) / b->at(i, j);
        case CUDNN_POINTWISE_EXP:
          return std::exp(x->at(i, j));
        case CUDNN_POINTWISE_LOG:
          return std::log(x->at(i, j));
        case CUDNN_POINTWISE_GEN_INDEX:
          return countsRows ? i : j;
        case CUDNN_POINTWISE_CMP_GE:
          return x->at(i, j) >= b->at(i, j);
        case CUDNN_POINTWISE_BINARY_SELECT:
          return (t->at(i, j) != 0 ? x : b)->at(i, j);
        default:
          breach("attention has an operation that is not simulated");
        }
      });
}

static void attend(const Node &graph, const Arguments &arguments) {
  const Node &result = *getAttended(graph)[3];
  View out(result, arguments);
  for (int64_t index = 0; index < out.sizes[0] * out.sizes[1]; ++index) {
    Head head{arguments,
              index / out.sizes[1],
              index % out.sizes[1],
              out.sizes[1],
              {}};
    for (const auto &operation : getOperations(graph))
      if (operation->kind == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
        head.multiply(*operation);
      else if (operation->kind == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
        head.reduce(*operation);
      else
        head.apply(*operation);
    Matrix &matrix = head.read(result);
    for (int64_t row = 0; row < matrix.rows; ++row)
      for (int64_t column = 0; column < matrix.columns; ++column)
        store(out.type, out.data,
              out.locate(head.batch, head.head, row, column),
              matrix.at(row, column));
  }
}

/// One of a tensor's first dimension, with its channels last.
static std::vector<double> pack(const View &view, int64_t index,
                                bool hasTensorCores) {
  Float type =
      hasTensorCores && view.type == Float::F32 ? Float::Tf32 : view.type;
  std::vector<double> values;
  for (int64_t y = 0; y < view.sizes[2]; ++y)
    for (int64_t x = 0; x < view.sizes[3]; ++x)
      for (int64_t channel = 0; channel < view.sizes[1]; ++channel)
        values.push_back(
            load(type, view.data, view.locate(index, channel, y, x)));
  return values;
}

static void convolve(const Node &operation, const Arguments &arguments,
                     bool hasTensorCores) {
  View image(operation.follow(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
             arguments);
  View filter(operation.follow(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
              arguments);
  View out(operation.follow(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
           arguments);
  const auto &window =
      operation.follow(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)
          .numbers;
  const auto &padding = window.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  const auto &steps = window.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  const auto &dilations = window.at(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  int64_t depth = filter.sizes[1], width = filter.sizes[3];
  int64_t groupFeatures = out.sizes[1] / (image.sizes[1] / depth);
  for (int64_t n = 0; n < out.sizes[0]; ++n) {
    std::vector<double> pixels = pack(image, n, hasTensorCores);
    for (int64_t f = 0; f < out.sizes[1]; ++f) {
      std::vector<double> taps = pack(filter, f, hasTensorCores);
      for (int64_t at = 0; at < out.sizes[2] * out.sizes[3]; ++at) {
        int64_t row = at / out.sizes[3], column = at % out.sizes[3];
        double sum = 0;
        for (int64_t tap = 0; tap < filter.sizes[2] * width; ++tap) {
          int64_t y = row * steps[0] + tap / width * dilations[0] - padding[0];
          int64_t x =
              column * steps[1] + tap % width * dilations[1] - padding[1];
          if (y >= 0 && y < image.sizes[2] && x >= 0 && x < image.sizes[3])
            sum += std::transform_reduce(
                taps.data() + tap * depth, taps.data() + (tap + 1) * depth,
                &pixels[(y * image.sizes[3] + x) * image.sizes[1] +
                        f / groupFeatures * depth],
                0.0);
        }
        store(out.type, out.data, out.locate(n, f, row, column), sum);
      }
    }
  }
}

void dnn::compute(const Node &graph, const Arguments &arguments,
                  bool hasTensorCores) {
  if (isConvolution(graph))
    convolve(*getOperations(graph)[0], arguments, hasTensorCores);
  else
    attend(graph, arguments);
}
