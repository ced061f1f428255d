// A step's tokens as the inputs of a decoder's program.

#include "generate/StepInputs.h"
#include "common/Error.h"

#include <algorithm>
#include <bit>

using namespace baton;

constexpr ElementType kInteger{ElementType::Kind::Signed, 4};
constexpr size_t kMatrices = 4;
/// A shorter row would spend more on reading the weights again than it hides.
constexpr size_t kLeastRow = 64;
constexpr size_t kLeastGpuTable = 64;

void StepInputs::check(const Manifest &manifest, const std::string &name) {
  if (!manifest.decoder)
    throw Error(Status::WrongUsage, name,
                " is not the step of a generator; make one with "
                "baton.Generator(model).save(path)");
  bool fits = manifest.inputs.size() ==
                  kMatrices + 1 + manifest.decoder->pages.size() &&
              manifest.outputs.size() == 1 &&
              manifest.outputs[0].element == ElementType() &&
              manifest.outputs[0].shape.size() == 3 &&
              manifest.outputs[0].shape[2] > 0;
  for (size_t i = 0; fits && i < manifest.inputs.size(); ++i)
    fits = manifest.inputs[i].element == kInteger &&
           manifest.inputs[i].shape.size() == (i < kMatrices ? 2 : 1);
  if (!fits)
    throw Error(Status::InvalidInput, name,
                ": the program's inputs and outputs are not a generator's; "
                "compile the model again");
}

/// A GPU rehearses each new shape, so there the sizes take only a few values.
static size_t roundUp(size_t size) {
  size_t step = std::max<size_t>(std::bit_floor(size) / 2, 1);
  return (size + step - 1) / step * step;
}

void StepInputs::layOut(const Manifest &manifest, StepPlan &plan) {
  bool isBatched = manifest.decoder->isBatched;
  bool rounds = isBatched && manifest.device != "host";
  size_t count = plan.tokens.size();
  size_t rows = std::clamp<size_t>(count / kLeastRow, 1,
                                   isBatched ? manifest.microbatches : 1);
  size_t length = (count + rows - 1) / rows;
  length = rounds ? roundUp(length) : length;
  rows = (count + length - 1) / length;
  plan.tokens.resize(rows * length, 0);
  plan.positions.resize(rows * length, -1);
  plan.starts.resize(rows * length, 0);

  // Each pick first learns how many come before it in its row.
  places.clear();
  size_t wanted = 1;
  for (size_t i = 0; i < plan.picks.size(); ++i) {
    bool follows = i > 0 && plan.picks[i - 1].index / length ==
                                plan.picks[i].index / length;
    places.push_back(follows ? places.back() + 1 : 0);
    wanted = std::max(wanted, places.back() + 1);
  }
  wanted = rounds ? roundUp(wanted) : wanted;
  columns.assign(rows * wanted, 0);
  for (size_t i = 0; i < plan.picks.size(); ++i) {
    places[i] += plan.picks[i].index / length * wanted;
    columns[places[i]] = static_cast<int32_t>(plan.picks[i].index % length);
  }
  past.resize(isBatched ? 1 : plan.positions[0] + 1);

  tensors.resize(manifest.inputs.size());
  auto tensor = tensors.begin();
  auto point = [&](std::vector<int32_t> &data, bool isMatrix) {
    tensor->type.element = kInteger;
    if (isMatrix)
      tensor->type.shape = {static_cast<int64_t>(rows),
                            static_cast<int64_t>(data.size() / rows)};
    else
      tensor->type.shape = {std::ssize(data)};
    (tensor++)->pointAt(reinterpret_cast<std::byte *>(data.data()));
  };
  for (auto *matrix : {&plan.tokens, &plan.positions, &plan.starts, &columns})
    point(*matrix, true);
  point(past, false);
  for (std::vector<int32_t> &table : plan.tables) {
    if (rounds)
      table.resize(std::bit_ceil(std::max(table.size(), kLeastGpuTable)));
    point(table, false);
  }
}
