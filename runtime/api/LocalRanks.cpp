// The ranks of a program that this process runs for a caller.

#include "api/LocalRanks.h"
#include "api/Boundary.h"
#include "core/Collectives.h"
#include "core/Dlpack.h"
#include "core/Inputs.h"
#include "core/Plugins.h"
#include "host/Neighbours.h"
#include "host/RankThreads.h"

#include <utility>

using namespace baton;

namespace {
class CallersAllocator final : public Allocator {
public:
  CallersAllocator(const BatonAllocator &caller,
                   const std::unique_ptr<Accelerator> &gpu)
      : caller(caller), gpu(gpu) {}

  std::byte *allocate(size_t bytes) override {
    device = toDevice(gpu ? std::optional(gpu->getOrdinal()) : std::nullopt);
    auto *data = static_cast<std::byte *>(
        caller.allocate(caller.context, device, bytes));
    if (reinterpret_cast<uintptr_t>(data) % 64 == 0)
      return data;
    deallocate(data);
    throw Error(Status::WrongUsage,
                "the allocator must align memory to 64 bytes");
  }
  void deallocate(std::byte *data) override {
    caller.deallocate(caller.context, device, data);
  }

private:
  BatonAllocator caller;
  const std::unique_ptr<Accelerator> &gpu;
  DLDevice device = toDevice(std::nullopt);
};
} // namespace

void LocalRanks::forEach(
    const std::function<void(Transport &, Place &)> &body) {
  auto enter = [&](Transport &transport) {
    Place &place = places[getCommunicator() ? 0 : transport.getRank()];
    if (place.gpu)
      place.gpu->enter();
    try {
      body(transport, place);
    } catch (...) {
      (place.links ? *place.links : transport).abort();
      throw;
    }
  };
  getCommunicator() ? enter(*getCommunicator())
                    : runRankThreads(transports, enter);
}

void LocalRanks::load(Transport &transport, Place &place) {
  const BatonProgramOptions &options = settings.options;
  bool onGpu = manifest.device == "cuda";
  Collectives group(transport, settings.timeout);
  if (options.allocator.allocate)
    place.memory =
        std::make_unique<CallersAllocator>(options.allocator, place.gpu);
  if (onGpu) {
    group.together([&] {
      place.gpu = loadCudaDevice(
          {artefact, transport.getRank(),
           options.gpu + static_cast<int>(&place - places.data()),
           settings.timeout, findPluginDirectory(), place.memory.get()});
    });
    place.links = place.gpu->connect(transport);
  }
  unsigned share = onGpu ? 1 : shareCores(transport);
  group.together([&] {
    place.host = std::make_unique<HostDevice>(
        onGpu || options.threads == 0 ? share : options.threads,
        onGpu ? nullptr : place.memory.get());
    if (!settings.weights.empty())
      place.params = std::make_unique<Checkpoint>(settings.weights);
    place.rank = std::make_unique<Rank>(artefact, *place.host, place.gpu.get(),
                                        onGpu ? *place.links : transport,
                                        place.params.get(), settings.timeout);
  });
}

LocalRanks::LocalRanks(const Artefact &artefact, const RankSettings &settings,
                       Transports given)
    : artefact(artefact), settings(settings), transports(std::move(given)) {
  try {
    forEach(
        [this](Transport &transport, Place &place) { load(transport, place); });
  } catch (...) {
    close();
    throw;
  }
}

LocalRanks::~LocalRanks() { close(); }

/// A link may hold another rank's events, so all end before any device does.
void LocalRanks::close() {
  for (Place &place : places) {
    if (place.gpu)
      place.gpu->enter();
    place.rank.reset();
    place.links.reset();
  }
}

bool LocalRanks::joins(const Manifest::Port &result) const {
  return result.shard && manifest.width > 1 && !getCommunicator();
}

void LocalRanks::checkPlaces(
    const std::vector<Tensor> &inputs,
    const std::vector<std::optional<Tensor>> &targets) const {
  for (size_t i = 0; i < places.size(); ++i) {
    int rank = transports[i]->getRank();
    auto check = [&](const Tensor &tensor, std::string_view role, size_t index,
                     bool isSplit) {
      if (!tensor.data && tensor.type.getBytes() > 0)
        throw Error(Status::WrongUsage, role, " ", index,
                    " has no data, but rank ", rank, " uses it");
      if (!tensor.gpu)
        return;
      if (!places[i].gpu || places[i].gpu->getOrdinal() != tensor.gpu)
        throw Error(Status::WrongUsage, role, " ", index, " is on GPU ",
                    *tensor.gpu, ", but rank ", rank,
                    ", which uses it, is not; bind a tensor on the host");
      if (isSplit)
        throw Error(Status::WrongUsage, role, " ", index,
                    " is sharded among threads, so it must be on the host");
    };
    const Manifest::Function &stage = manifest.stages[rank / manifest.width];
    for (const Manifest::Port &port : stage.arguments)
      if (port.source == Manifest::Port::Source::Input)
        check(inputs[port.index], "input", port.index,
              manifest.inputShards[port.index] && manifest.width > 1 &&
                  !getCommunicator());
    for (const Manifest::Port &port : stage.results)
      if (const std::optional<Tensor> &target = targets[port.index];
          target && (getCommunicator() || rank % manifest.width == 0))
        check(*target, "output", port.index, joins(port));
  }
}

Tensor LocalRanks::join(size_t first, const Manifest::Port &result,
                        const std::optional<Tensor> &target) const {
  Tensor part = places[first].rank->getOutput(result.index);
  if (!joins(result))
    return part;
  TensorType type = getWholeType(part.type, result.shard, manifest.width);
  if (target && target->type != type)
    throw Error(Status::InvalidInput, "output ", result.index, " is ",
                type.getName(), ", but the tensor that is bound to it is ",
                target->type.getName());
  Tensor whole = target ? *target : Tensor::allocate(type);
  for (int index = 0; index < manifest.width; ++index) {
    Tensor own = places[first + index].rank->getOutput(result.index);
    require(own.type == part.type, "the shards of an output differ in shape");
    putShard(whole, *result.shard, index, manifest.width, own.data.get());
  }
  return whole;
}

std::vector<std::optional<Tensor>>
LocalRanks::run(const std::vector<Tensor> &inputs,
                const std::vector<std::optional<Tensor>> &targets,
                void *stream) {
  std::string layout = "for";
  for (const Tensor &input : inputs)
    layout += concat(input.gpu ? " gpu " : " host ", input.type.getName());
  for (const std::optional<Tensor> &target : targets)
    layout += !target ? " none" : target->gpu ? " gpu" : " host";
  bool rehearses = places[0].gpu && std::exchange(rehearsed, layout) != layout;
  Fence callersWork;
  if (places[0].gpu) {
    places[0].gpu->enter();
    callersWork = places[0].gpu->mark(stream);
  }

  forEach([&](Transport &transport, Place &place) {
    int rank = transport.getRank();
    std::vector<std::optional<Tensor>> own = targets;
    for (const Manifest::Port &port :
         manifest.stages[rank / manifest.width].results)
      if (joins(port) || (!getCommunicator() && rank % manifest.width != 0))
        own[port.index].reset();
    place.rank->bindOutputs(own);
    std::vector<Tensor> shards =
        getCommunicator() ? inputs : shardInputs(manifest, inputs, rank);
    Collectives group(transport, settings.timeout);
    if (place.gpu)
      place.gpu->computeAfter(callersWork);
    // Another process may have moved its tensors when this one has not.
    if (rehearses || (place.gpu && getCommunicator()))
      group.together([&] {
        if (rehearses)
          place.rank->rehearse(shards);
      });
    place.rank->run(shards);
    // So that no process takes a run for good that a later stage fails.
    if (getCommunicator())
      group.together([] {});
  });

  std::vector<std::optional<Tensor>> outputs(manifest.outputs.size());
  for (size_t i = 0; i < places.size(); i += manifest.width)
    for (const Manifest::Port &result :
         manifest.stages[transports[i]->getRank() / manifest.width].results)
      outputs[result.index] = join(i, result, targets[result.index]);
  return outputs;
}
