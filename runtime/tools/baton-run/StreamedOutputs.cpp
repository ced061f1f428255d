// Keeps a rank's outputs of successive batches until the last has run.

#include "StreamedOutputs.h"

using namespace baton;

void StreamedOutputs::add(const Rank &rank, const Manifest::Function &stage) {
  auto &places = batches.emplace_back();
  for (const Manifest::Port &result : stage.results) {
    auto [type, data, gpu] = rank.getOutput(result.index);
    file.write(end, data.get(), type.getBytes());
    places[result.index] = {type, end};
    end += type.getBytes();
  }
}

Tensor StreamedOutputs::get(size_t batch, size_t output) const {
  const auto &[type, offset] = batches.at(batch).at(output);
  Tensor tensor = Tensor::allocate(type);
  file.read(offset, tensor.data.get(), type.getBytes());
  return tensor;
}
