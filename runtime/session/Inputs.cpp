// A program's inputs, checked against its signature.

#include "session/Inputs.h"
#include "common/Error.h"
#include "common/MappedFile.h"
#include "io/Npy.h"

#include <algorithm>
#include <random>

using namespace baton;

void baton::checkSizesAgree(const Manifest &manifest,
                            std::span<const Tensor> inputs,
                            std::span<const std::string> names, bool areWhole) {
  auto name = [&](size_t input) { return names[input % names.size()]; };
  for (size_t input = 0; input < inputs.size() && areWhole; ++input)
    if (ShardDim dim = manifest.inputShards[input];
        dim && inputs[input].type.shape[*dim] % manifest.width != 0)
      throw Error(Status::InvalidInput, name(input), ": dimension ", *dim,
                  " of input ", input, " is ", inputs[input].type.shape[*dim],
                  ", which does not split evenly among ", manifest.width,
                  " ranks");
  auto size = [&](size_t input, size_t dim) {
    return areWhole ? getRankSize(manifest, inputs, input, dim)
                    : inputs[input].type.shape[dim];
  };
  auto mismatch = [&](size_t input, size_t dim, std::string_view relation,
                      size_t other, size_t otherDim) {
    return Error(Status::InvalidInput, name(input), ": dimension ", dim,
                 " of input ", input, " is ", size(input, dim), ", but must ",
                 relation, " dimension ", otherDim, " of input ", other, " (",
                 name(other), "), which is ", size(other, otherDim),
                 manifest.width > 1 ? ", on each rank" : "");
  };
  for (auto [input, dim, other, otherDim] : manifest.equalSizes)
    if (size(input, dim) != size(other, otherDim))
      throw mismatch(input, dim, "equal", other, otherDim);
  if (manifest.microbatches == 1)
    return;
  int64_t batch = size(manifest.batchInput, manifest.batchDim);
  for (const Manifest::Function &stage : manifest.stages)
    for (const Manifest::Port &port : stage.arguments)
      if (port.source == Manifest::Port::Source::Input && port.batch &&
          batch > 0 &&
          size(port.index, port.batch->dim) % (batch * port.batch->outer) != 0)
        throw mismatch(port.index, port.batch->dim, "hold the batch,",
                       manifest.batchInput, manifest.batchDim);
}

int64_t baton::getRankSize(const Manifest &manifest,
                           std::span<const Tensor> inputs, size_t input,
                           size_t dim) {
  return inputs[input].type.shape[dim] /
         (manifest.inputShards[input] == dim ? manifest.width : 1);
}

std::vector<Tensor> baton::shardInputs(const Manifest &manifest,
                                       std::vector<Tensor> inputs, int rank) {
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = takeShard(inputs[i], manifest.inputShards[i],
                          rank % manifest.width, manifest.width);
  return inputs;
}

std::vector<Tensor> baton::readInputs(const Manifest &manifest,
                                      const std::vector<std::string> &paths) {
  std::vector<Tensor> inputs;
  inputs.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) {
    const Shape &shape = manifest.inputs.at(i).shape;
    Tensor stored = readNpy(paths[i], !shape.empty() && shape.back() == 2);
    inputs.push_back(conform(
        stored,
        getWholeType(manifest.inputs.at(i), manifest.inputShards.at(i),
                     manifest.width),
        concat(paths[i], ": input ", i), manifest.signedInputs.contains(i)));
    checkFileUnchanged(stored.data.get());
  }
  checkSizesAgree(manifest, inputs, paths);
  return inputs;
}

std::vector<Tensor> baton::makeRandomInputs(const Manifest &manifest,
                                            int64_t size) {
  std::mt19937_64 random(0);
  std::vector<Tensor> inputs;
  for (TensorType type : manifest.inputs) {
    std::ranges::replace(type.shape, kDynamic, size);
    type =
        getWholeType(type, manifest.inputShards[inputs.size()], manifest.width);
    const Tensor &input = inputs.emplace_back(Tensor::allocate(type));
    for (size_t i = 0, count = type.getElements(); i < count; ++i) {
      double unit = static_cast<double>(random() >> 11) * 0x1p-53;
      input.setNumber(i, type.element.isFloat() ? unit - 0.5 : unit * 2);
    }
  }
  checkSizesAgree(manifest, inputs, std::array{std::string("--random-inputs")});
  return inputs;
}
