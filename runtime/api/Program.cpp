// The program of the C interface.

#include "baton/runtime/program.h"
#include "api/Boundary.h"
#include "core/Inputs.h"
#include "core/Rank.h"
#include "host/HostDevice.h"
#include "host/RankThreads.h"
#include "host/ThreadTransport.h"

using namespace baton;

struct BatonProgramData {
  struct Place {
    std::unique_ptr<HostDevice> device;
    std::unique_ptr<Checkpoint> params;
    std::unique_ptr<Rank> rank;
  };

  void load();
  void run(const std::vector<Tensor> &inputs);
  Tensor joinOutput(size_t stage, const Manifest::Port &result) const;

  Artefact artefact;
  std::string weights;
  Clock::duration timeout;
  std::vector<std::unique_ptr<Transport>> transports{};
  /// Empty after a failure, which leaves the ranks and their transports unfit.
  std::vector<Place> places{};
  std::vector<Tensor> outputs{};
};

void BatonProgramData::load() {
  int ranks = artefact.getManifest().countRanks();
  transports = makeThreadTransports(ranks);
  std::vector<Place> loaded(ranks);
  runRankThreads(transports, [&](Transport &transport) {
    auto &[device, params, rank] = loaded[transport.getRank()];
    device = std::make_unique<HostDevice>(
        std::max(std::thread::hardware_concurrency() / ranks, 1U));
    if (!weights.empty())
      params = std::make_unique<Checkpoint>(weights);
    rank = std::make_unique<Rank>(artefact, *device, nullptr, transport,
                                  params.get(), timeout);
  });
  places = std::move(loaded);
}

Tensor BatonProgramData::joinOutput(size_t stage,
                                    const Manifest::Port &result) const {
  int width = artefact.getManifest().width;
  Tensor first = places[stage * width].rank->getOutput(result.index);
  if (!result.shard || width == 1)
    return first;
  Tensor whole =
      Tensor::allocate(getWholeType(first.type, result.shard, width));
  for (int index = 0; index < width; ++index) {
    Tensor part = places[stage * width + index].rank->getOutput(result.index);
    require(part.type == first.type, "the shards of an output differ in shape");
    putShard(whole, *result.shard, index, width, part.data.get());
  }
  return whole;
}

void BatonProgramData::run(const std::vector<Tensor> &inputs) {
  const Manifest &manifest = artefact.getManifest();
  outputs.clear();
  if (places.empty())
    load();
  try {
    runRankThreads(transports, [&](Transport &transport) {
      int rank = transport.getRank();
      places[rank].rank->run(shardInputs(manifest, inputs, rank));
    });
  } catch (...) {
    places.clear();
    throw;
  }
  std::vector<Tensor> joined(manifest.outputs.size());
  for (size_t stage = 0; stage < manifest.stages.size(); ++stage)
    for (const Manifest::Port &result : manifest.stages[stage].results)
      joined[result.index] = joinOutput(stage, result);
  outputs = std::move(joined);
}

BatonError batonProgramLoad(const char *artefact, const char *weights,
                            double timeoutSeconds, BatonProgram *program) {
  return guard([&] {
    require(artefact && program,
            "batonProgramLoad needs an artefact, and a place for the program");
    std::unique_ptr<BatonProgramData> made(new BatonProgramData{
        Artefact(artefact), weights ? weights : "", toTimeout(timeoutSeconds)});
    require(made->artefact.getManifest().device == "host",
            "this artefact is for a GPU; run it with baton-run");
    made->load();
    *program = made.release();
  });
}

void batonProgramDestroy(BatonProgram program) { delete program; }

BatonError batonProgramRun(BatonProgram program, const BatonView *inputs,
                           size_t count) {
  return guard([&] {
    require(program && (inputs || count == 0),
            "batonProgramRun needs a program and its inputs");
    const Manifest &manifest = program->artefact.getManifest();
    require(count == manifest.inputs.size(),
            "the program takes another number of inputs");
    std::vector<Tensor> tensors;
    std::vector<std::string> names;
    for (const BatonView &view : std::span(inputs, count)) {
      ElementType element = manifest.inputs[tensors.size()].element;
      require(!view.strides && view.elementBytes == element.bytes &&
                  view.rank <= kMaxRank && (view.sizes || view.rank == 0),
              "an input must be dense, and have the program's element type");
      tensors.push_back(
          {{element, Shape(view.sizes, view.sizes + view.rank)},
           {std::shared_ptr<void>(), static_cast<std::byte *>(view.data)}});
      require(view.data || tensors.back().type.getBytes() == 0,
              "an input that is not empty needs data");
      names.emplace_back("batonProgramRun");
    }
    program->run(conformInputs(manifest, std::move(tensors), names));
  });
}

BatonError batonProgramGetOutput(BatonProgram program, size_t index,
                                 BatonView *output) {
  return guard([&] {
    require(program && output && index < program->outputs.size(),
            "the last run gave no such output");
    const auto &[type, data] = program->outputs[index];
    *output = {data.get(), type.element.bytes, type.shape.size(),
               type.shape.data(), nullptr};
  });
}
