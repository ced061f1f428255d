// Attention and convolutions as the graphs that cuDNN has kernels for.
//
// cuDNN finds attention by its pattern, so the operations and their types have
// to be just those that NVIDIA's cudnn-frontend gives it.

#include "drivers/cudnn/Graphs.h"
#include "drivers/cuda/DnnLibrary.h"

#include <cmath>
#include <optional>

using namespace baton;
using namespace baton::cudnn;

using Sizes = std::array<int64_t, 4>;

/// Above those of the tensors that a graph takes.
constexpr int64_t kFirstVirtualId = 100;

namespace {
struct Tensor {
  Descriptor descriptor;
  Sizes sizes;
};

class Builder {
public:
  explicit Builder(int64_t gemmType)
      : type(std::array{CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF,
                        CUDNN_DATA_BFLOAT16}
                 .at(gemmType)) {}

  /// All operands come before the first scalar.
  Tensor addOperand(const BatonStrided &operand);
  Tensor addScalar(float value);
  /// One that never reaches memory.
  Tensor addVirtual(const Sizes &sizes,
                    cudnnDataType_t element = CUDNN_DATA_FLOAT);

  Tensor multiply(const Tensor &left, const Tensor &right, const Tensor &out);
  Tensor apply(cudnnPointwiseMode_t mode, const std::vector<Tensor> &inputs,
               cudnnDataType_t result = CUDNN_DATA_FLOAT, int64_t axis = -1);
  Tensor reduceRows(cudnnReduceTensorOp_t reduction, const Tensor &input);
  void add(Descriptor &operation) {
    operations.push_back(operation.finalize());
  }
  Graph finish(cudnnHandle_t handle);

  /// Of the operands.
  const cudnnDataType_t type;

private:
  Graph graph;
  std::vector<Descriptor> operations;
  int64_t nextVirtualId = kFirstVirtualId;
};
} // namespace

static Descriptor describeTensor(int64_t id, cudnnDataType_t type,
                                 std::span<const int64_t> sizes,
                                 std::span<const int64_t> strides,
                                 int64_t alignment = 16) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, alignment);
}

Tensor Builder::addOperand(const BatonStrided &operand) {
  return {describeTensor(static_cast<int64_t>(++graph.operands), type,
                         operand.sizes, operand.strides,
                         cuda::getDnnAlignment(operand.data))
              .finalize(),
          std::to_array(operand.sizes)};
}

Tensor Builder::addScalar(float value) {
  constexpr Sizes kOnes = {1, 1, 1, 1};
  graph.scalars.push_back(value);
  auto id = static_cast<int64_t>(graph.operands + graph.scalars.size());
  return {describeTensor(id, CUDNN_DATA_FLOAT, kOnes, kOnes)
              .setOne(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          kOnes};
}

Tensor Builder::addVirtual(const Sizes &sizes, cudnnDataType_t element) {
  Sizes strides = {sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3],
                   sizes[3], 1};
  return {describeTensor(nextVirtualId++, element, sizes, strides)
              .setOne(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, true)
              .finalize(),
          sizes};
}

Tensor Builder::multiply(const Tensor &left, const Tensor &right,
                         const Tensor &out) {
  add(Descriptor(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_MATMUL_DESC,
               Descriptor(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                   .set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_DATA_FLOAT)
                   .finalize())
          .set(CUDNN_ATTR_OPERATION_MATMUL_ADESC, left.descriptor)
          .set(CUDNN_ATTR_OPERATION_MATMUL_BDESC, right.descriptor)
          .set(CUDNN_ATTR_OPERATION_MATMUL_CDESC, out.descriptor));
  return out;
}

Tensor Builder::apply(cudnnPointwiseMode_t mode,
                      const std::vector<Tensor> &inputs, cudnnDataType_t result,
                      int64_t axis) {
  Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  function.setOne(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC,
           result == CUDNN_DATA_BOOLEAN ? result : CUDNN_DATA_FLOAT);
  if (axis >= 0)
    function.set(CUDNN_ATTR_POINTWISE_AXIS, axis);
  Tensor out = addVirtual(inputs[0].sizes, result);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  constexpr std::array kInputs = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                  CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                  CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                function.finalize());
  for (size_t i = 0; i < inputs.size(); ++i)
    operation.set(kInputs.at(i), inputs[i].descriptor);
  add(operation.set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out.descriptor));
  return out;
}

Tensor Builder::reduceRows(cudnnReduceTensorOp_t reduction,
                           const Tensor &input) {
  Tensor out = addVirtual({input.sizes[0], input.sizes[1], input.sizes[2], 1});
  add(Descriptor(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_DESC,
               Descriptor(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                   .setOne(CUDNN_ATTR_REDUCTION_OPERATOR,
                           CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, reduction)
                   .set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_DATA_FLOAT)
                   .finalize())
          .set(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input.descriptor)
          .set(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, out.descriptor));
  return out;
}

Graph Builder::finish(cudnnHandle_t handle) {
  if (handle)
    graph.operations.setOne(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE,
                            handle);
  graph.operations.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations).finalize();
  return graph;
}

static Tensor hideLaterKeys(Builder &builder, const Tensor &scores) {
  auto count = [&](int64_t axis) {
    return builder.apply(CUDNN_POINTWISE_GEN_INDEX, {scores}, CUDNN_DATA_INT32,
                         axis);
  };
  Tensor isSeen = builder.apply(CUDNN_POINTWISE_CMP_GE, {count(2), count(3)},
                                CUDNN_DATA_BOOLEAN);
  return builder.apply(CUDNN_POINTWISE_BINARY_SELECT,
                       {scores, builder.addScalar(-INFINITY), isSeen});
}

static Tensor takeSoftmax(Builder &builder, const Tensor &scores) {
  Tensor peaks = builder.reduceRows(CUDNN_REDUCE_TENSOR_MAX, scores);
  Tensor weights =
      builder.apply(CUDNN_POINTWISE_EXP,
                    {builder.apply(CUDNN_POINTWISE_SUB, {scores, peaks})});
  Tensor totals = builder.reduceRows(CUDNN_REDUCE_TENSOR_ADD, weights);
  // Only training reads these statistics, but they are part of the pattern.
  builder.apply(CUDNN_POINTWISE_ADD,
                {peaks, builder.apply(CUDNN_POINTWISE_LOG, {totals})});
  return builder.apply(CUDNN_POINTWISE_DIV, {weights, totals}, builder.type);
}

Graph cudnn::describe(const BatonAttention &work, cudnnHandle_t handle) {
  BatonStrided transposed = work.keys;
  std::swap(transposed.sizes[2], transposed.sizes[3]);
  std::swap(transposed.strides[2], transposed.strides[3]);
  Builder builder(work.type);
  Tensor queries = builder.addOperand(work.queries);
  Tensor keys = builder.addOperand(transposed);
  Tensor values = builder.addOperand(work.values);
  Tensor out = builder.addOperand(work.out);
  std::optional<Tensor> bias;
  if (work.bias.data)
    bias = builder.addOperand(work.bias);

  Sizes sizes = queries.sizes;
  sizes[3] = keys.sizes[3];
  Tensor scores = builder.multiply(queries, keys, builder.addVirtual(sizes));
  scores = builder.apply(
      CUDNN_POINTWISE_MUL,
      {scores, builder.addScalar(static_cast<float>(work.scale))});
  if (bias)
    scores = builder.apply(CUDNN_POINTWISE_ADD, {scores, *bias});
  if (work.isCausal)
    scores = hideLaterKeys(builder, scores);
  builder.multiply(takeSoftmax(builder, scores), values, out);
  return builder.finish(handle);
}

Graph cudnn::describe(const BatonConvolution &work, cudnnHandle_t handle) {
  Builder builder(work.type);
  bool isWide = work.type == BATON_GEMM_F64;
  // The number of groups follows from the image's channels and the filter's.
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE,
           isWide ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
      .setOne(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
              CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, work.padding)
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, work.padding)
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, work.dilations)
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, work.strides);
  Descriptor operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                window.finalize());
  for (auto [name, tensor] :
       {std::pair{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, &work.image},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, &work.filter},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, &work.out}})
    operation.set(name, builder.addOperand(*tensor).descriptor);
  for (auto [name, factor] :
       {std::pair{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1.0F},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0.0F}})
    if (isWide)
      operation.setOne(name, CUDNN_TYPE_DOUBLE, double{factor});
    else
      operation.setOne(name, CUDNN_TYPE_FLOAT, factor);
  builder.add(operation);
  return builder.finish(handle);
}
