// All that one rank of this process owns, for each of a session's entries.

#include "session/LocalRank.h"
#include "common/Error.h"
#include "drivers/host/Neighbours.h"
#include "hal/Dlpack.h"
#include "hal/Plugins.h"

#include <algorithm>
#include <utility>

using namespace baton;

namespace {
class CallersAllocator final : public Allocator {
public:
  /// `gpu` is null for the host's memory, and else open by the first call.
  CallersAllocator(const BatonAllocator &caller,
                   const std::unique_ptr<Accelerator> *gpu)
      : caller(caller), gpu(gpu) {}

  std::byte *allocate(size_t bytes) override {
    if (gpu)
      device = toDevice((*gpu)->getOrdinal());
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
  const std::unique_ptr<Accelerator> *gpu;
  DLDevice device = toDevice(std::nullopt);
};
} // namespace

/// Threads cannot freeze one at a time, and a launcher's transport watches its
/// peers itself. So there a slow load is no failure.
Collectives LocalRank::getPeers() const {
  return Collectives(*transport,
                     settings.connect ? settings.timeout : kNoTimeout);
}

void LocalRank::openGpu(const Artefact &artefact, Part &part) {
  int place = settings.firstGpu ? *settings.firstGpu + static_cast<int>(index)
                                : findLocalRank(*transport);
  if (settings.allocator.allocate)
    part.memory =
        std::make_unique<CallersAllocator>(settings.allocator, &part.gpu);
  // Processes may give their ranks as numbers, and share the GPUs that there
  // are.
  int leastGpus = settings.connect ? 1 : settings.firstGpu.value_or(0) + 1;
  getPeers().together([&] {
    part.gpu = loadCudaDevice({artefact.getManifest(), artefact.getPtx(),
                               transport->getRank(), place, settings.timeout,
                               settings.pluginDirectory, part.memory.get(),
                               leastGpus});
  });
  part.links = part.gpu->connect(*transport);
}

static StageCode findCode(const Artefact &artefact, int rank) {
  const Manifest &manifest = artefact.getManifest();
  const Manifest::Function &stage = manifest.stages.at(rank / manifest.width);
  return {artefact.getFunction(stage.symbol),
          stage.prefetchSymbol.empty()
              ? nullptr
              : artefact.getFunction(stage.prefetchSymbol),
          stage.waveSymbol.empty()
              ? nullptr
              : artefact.getFunction<BatonWave>(stage.waveSymbol),
          artefact.getExternals()};
}

void LocalRank::load(const Artefact &artefact) {
  bool isFirst = parts.empty();
  Part &part = parts.emplace_back();
  if (artefact.getManifest().device == "cuda") {
    openGpu(artefact, part);
  } else if (isFirst) {
    unsigned share = shareCores(*transport);
    threads = settings.threads > 0 ? settings.threads : share;
    if (settings.allocator.allocate)
      hostMemory =
          std::make_unique<CallersAllocator>(settings.allocator, nullptr);
  }
  getPeers().together([&] {
    if (isFirst)
      host.emplace(threads, hostMemory.get());
    if (isFirst && !settings.weights.empty())
      params.emplace(settings.weights);
    else if (isFirst && !settings.tensors.empty())
      params.emplace(settings.tensors);
    int number = transport->getRank();
    part.rank.emplace(artefact.getManifest(), number,
                      findCode(artefact, number), *host, part.gpu.get(),
                      settings.timeout, settings.offloads, isStopped);
    connect(part);
    part.weights.emplace(artefact, *part.rank, params ? &*params : nullptr,
                         sharedWeights);
    // Another entry's streams may be the next to read these weights.
    if (part.gpu)
      part.gpu->finish();
  });
}

void LocalRank::connect(Part &part) {
  if (part.gpu && !part.links)
    part.links = part.gpu->connect(*transport);
  part.rank->connect(part.links ? *part.links : *transport);
}

LocalRank::Part &LocalRank::prepare(size_t entry) {
  Part &part = parts[entry];
  if (part.gpu)
    part.gpu->enter();
  if (!part.rank->getServices().transport)
    connect(part);
  return part;
}

void LocalRank::rehearse(Part &part, uint64_t layout,
                         const Rank::Tensors &tensors) const {
  if (part.rehearsed.contains(layout))
    return;
  Collectives peers = getPeers();
  bool sawEverything = false;
  peers.together([&] { sawEverything = part.rank->allocateFor(tensors); });
  bool keeps =
      part.rank->isKeepingMemory() && part.rehearsed.size() < kMaxLayouts;
  if (!peers.areEqual(keeps) || !keeps)
    part.rehearsed.clear();
  if (part.rehearsed.empty())
    part.gpu->forgetGraphs();
  part.gpu->getGroup().connect(sawEverything);
  peers.together([&] { part.rank->captureFor(tensors); });
  part.rehearsed.insert(layout);
}

void LocalRank::resetState() {
  for (Part &part : parts) {
    if (part.gpu)
      part.gpu->enter();
    if (part.weights)
      part.weights->resetState();
  }
}

bool LocalRank::usesNccl() const {
  return std::ranges::any_of(parts, [](const Part &part) {
    return part.links && part.links->getName() == "nccl";
  });
}

void LocalRank::abortLinks() {
  for (Part &part : parts)
    if (part.links)
      part.links->abort();
}

void LocalRank::closeLinks() {
  for (Part &part : parts)
    if (part.links) {
      part.gpu->enter();
      part.links.reset();
    }
}

void LocalRank::recoverGpus() {
  for (Part &part : parts)
    if (part.gpu) {
      part.gpu->enter();
      part.gpu->recover();
    }
}

void LocalRank::reset() {
  for (Part &part : parts) {
    part.rehearsed.clear();
    if (part.rank)
      part.rank->reset();
    if (part.weights)
      part.weights->forgetFetches();
  }
}

void LocalRank::clearPart(size_t entry) {
  Part &part = parts[entry];
  if (part.gpu)
    part.gpu->enter();
  std::destroy_at(&part);
  std::construct_at(&part);
}

/// The latest first, since it may borrow the weights of an earlier one.
void LocalRank::keepParts(size_t count) {
  for (; parts.size() > count; parts.pop_back())
    if (parts.back().gpu)
      parts.back().gpu->enter();
}
