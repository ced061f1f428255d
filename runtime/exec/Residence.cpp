// Moves one micro-batch's inputs and outputs to and from a GPU.

#include "exec/Residence.h"

using namespace baton;

void Residence::uploadInput(size_t argument, const std::byte *rows,
                            size_t bytes, int64_t microbatch, bool isReused) {
  Rows &input = inputs[argument] = {pool.acquire(bytes), bytes};
  input.isReused = isReused;
  if (!rank.rehearsing)
    input.copied =
        rank.accelerator->upload(input.buffer.get(), rows, bytes, microbatch);
}

std::byte *Residence::useInput(size_t argument) {
  Rows &input = inputs.at(argument);
  rank.accelerator->computeAfter(input.copied);
  return input.buffer.get();
}

std::byte *Residence::placeOutput(std::byte *destination, size_t bytes) {
  outputs.push_back({pool.acquire(bytes), bytes, destination});
  return outputs.back().buffer.get();
}

void Residence::downloadOutputs(int64_t microbatch) {
  if (rank.rehearsing)
    return;
  for (Rows &output : outputs)
    output.copied = rank.accelerator->download(
        output.destination, output.buffer.get(), output.bytes, microbatch);
}

void Residence::awaitOutputs() {
  for (const Rows &output : outputs)
    rank.accelerator->wait(output.copied);
}

void Residence::end() {
  for (const Rows &output : outputs)
    rank.accelerator->computeAfter(output.copied);
  for (const auto &[argument, input] : inputs)
    if (input.isReused)
      rank.accelerator->wait(input.copied);
  inputs.clear();
  outputs.clear();
}
