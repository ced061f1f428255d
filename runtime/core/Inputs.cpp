// A program's inputs, checked against its signature.

#include "core/Inputs.h"
#include "core/Error.h"
#include "core/Npy.h"

#include <algorithm>
#include <random>

using namespace baton;

/// Checks the sizes that the program ties together.
static void checkAgreement(const Manifest &manifest,
                           const std::vector<Tensor> &inputs,
                           const std::vector<std::string> &names) {
  auto mismatch = [&](size_t input, size_t dim, std::string_view relation,
                      size_t other, size_t otherDim) {
    return Error(Status::InvalidInput, names[input], ": dimension ", dim,
                 " of input ", input, " is ", inputs[input].type.shape[dim],
                 ", but must ", relation, " dimension ", otherDim, " of input ",
                 other, " (", names[other], "), which is ",
                 inputs[other].type.shape[otherDim]);
  };
  for (auto [input, dim, other, otherDim] : manifest.equalSizes)
    if (inputs[input].type.shape[dim] != inputs[other].type.shape[otherDim])
      throw mismatch(input, dim, "equal", other, otherDim);
  if (manifest.microbatches == 1)
    return;
  int64_t batch = inputs[manifest.batchInput].type.shape[manifest.batchDim];
  for (const Manifest::Function &stage : manifest.stages)
    for (const Manifest::Port &port : stage.arguments)
      if (port.source == Manifest::Port::Source::Input && port.batch &&
          batch > 0 &&
          inputs[port.index].type.shape[port.batch->dim] %
                  (batch * port.batch->outer) !=
              0)
        throw mismatch(port.index, port.batch->dim, "hold the batch,",
                       manifest.batchInput, manifest.batchDim);
}

std::vector<Tensor> baton::readInputs(const Manifest &manifest,
                                      const std::vector<std::string> &paths) {
  std::vector<Tensor> inputs;
  inputs.reserve(paths.size());
  for (const std::string &path : paths)
    inputs.push_back(conform(readNpy(path), manifest.inputs.at(inputs.size()),
                             concat(path, ": input ", inputs.size())));
  checkAgreement(manifest, inputs, paths);
  return inputs;
}

std::vector<Tensor> baton::makeRandomInputs(const Manifest &manifest,
                                            int64_t size) {
  std::mt19937_64 random(0);
  std::vector<Tensor> inputs;
  for (TensorType type : manifest.inputs) {
    std::ranges::replace(type.shape, kDynamic, size);
    const Tensor &input = inputs.emplace_back(Tensor::allocate(type));
    for (size_t i = 0, count = type.getElements(); i < count; ++i) {
      double unit = static_cast<double>(random() >> 11) * 0x1p-53;
      input.setNumber(i, type.element.isFloat() ? unit - 0.5 : unit * 2);
    }
  }
  checkAgreement(manifest, inputs,
                 std::vector<std::string>(inputs.size(), "--random-inputs"));
  return inputs;
}
