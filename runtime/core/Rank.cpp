// Runs one stage of a program over its micro-batches.

#include "core/Rank.h"
#include "core/Error.h"
#include "core/GemmWarmUp.h"

#include <algorithm>
#include <utility>

using namespace baton;
using Source = Manifest::Port::Source;

Rank::Rank(const Artefact &artefact, Device &host, Accelerator *accelerator,
           Transport &transport, Checkpoint *params, Clock::duration timeout,
           const OffloadOptions &offloads)
    : services{artefact.getManifest(), host, accelerator, transport, timeout,
               artefact.getExternals()},
      offloader(services, offloads),
      stage(services.manifest.stages.at(transport.getRank() /
                                        services.manifest.width)),
      body(artefact.getFunction(stage.symbol)),
      chain(stage.yields ? services.manifest.chain : 1), bindings{stage} {
  if (!stage.prefetchSymbol.empty())
    prefetch = artefact.getFunction(stage.prefetchSymbol);
  if (!stage.waveSymbol.empty())
    wave = artefact.getFunction<BatonWave>(stage.waveSymbol);
  for (int64_t member = 0; member < chain; ++member) {
    RankServices::Member &own = services.members.emplace_back();
    if (member > 0 && accelerator && services.manifest.hasMemberStreams)
      own.pool.emplace(accelerator->getMemory(), services.meter);
  }
  // Whole waves, so that a slot always has the same place in the chain.
  int64_t waves = 2 + (services.manifest.prefetch + chain - 1) / chain;
  for (int64_t slot = 0; slot < waves * chain; ++slot)
    slots.emplace_back(services, bindings, slot % chain);
  services.offloader = &offloader;
  // Weights may be prepared in the midst of any member's call.
  services.members.emplace_back();
  services.weights =
      &weights.emplace(artefact, services, bindings, params, chain);
}

static int64_t getBatchSize(const Manifest &manifest,
                            const std::vector<Tensor> &inputs) {
  return manifest.microbatches == 1
             ? 0
             : inputs[manifest.batchInput].type.shape[manifest.batchDim];
}

int64_t Rank::countMicrobatches(const Manifest &manifest,
                                const std::vector<Tensor> &inputs) {
  // An empty batch still runs once, to give the outputs their shapes.
  return std::clamp<int64_t>(getBatchSize(manifest, inputs), 1,
                             manifest.microbatches);
}

bool Rank::rehearseOnce(const std::vector<Tensor> &inputs,
                        Accelerator::Phase phase) {
  services.accelerator->setPhase(phase);
  try {
    runMicrobatches(inputs);
    return true;
  } catch (const RehearsalEnds &) {
    for (Microbatch &slot : slots)
      slot.getFrame().drain();
    services.accelerator->selectStream(0);
    return false;
  }
}

void Rank::rehearse(const std::vector<Tensor> &inputs) {
  if (!services.accelerator)
    return;
  services.trace = nullptr;
  services.accelerator->setTrace(nullptr);
  services.rehearsing = true;
  // Only once the pool has stopped growing does a run get the same addresses
  // each time, which a graph needs.
  bool sawEverything = rehearseOnce(inputs, Accelerator::Phase::Sizing);
  if (!sawEverything)
    warmUpGemms(services);
  offloader.pinPool(sawEverything);
  rehearseOnce(inputs, Accelerator::Phase::Capturing);
  services.rehearsing = false;
  services.accelerator->setPhase(Accelerator::Phase::Running);
}

void Rank::run(const std::vector<Tensor> &inputs, Trace *trace) {
  services.trace = trace;
  try {
    if (services.accelerator)
      services.accelerator->setTrace(trace);
    runMicrobatches(inputs);
    offloader.drain();
    if (services.accelerator)
      services.accelerator->finish();
  } catch (...) {
    services.transport.abort();
    throw;
  }
}

void Rank::bindInputs(const std::vector<Tensor> &inputs) {
  services.pool.refund(std::exchange(inputBytes, 0));
  bindings.inputSizes.clear();
  for (const Tensor &input : inputs)
    bindings.inputSizes.push_back(input.type.shape.data());
  for (size_t i = 0; i < stage.arguments.size(); ++i) {
    const Manifest::Port &port = stage.arguments[i];
    if (port.source != Source::Input)
      continue;
    bindings.arguments[i].whole = inputs[port.index];
    if (!port.batch)
      bindings.arguments[i].expose(services);
    if (!services.accelerator) {
      services.pool.charge(inputs[port.index].type.getBytes());
      inputBytes += inputs[port.index].type.getBytes();
    }
  }
  for (Binding &result : bindings.results)
    result.isPlaced = false;
  bindings.batch = getBatchSize(services.manifest, inputs);
}

void Rank::runMicrobatches(const std::vector<Tensor> &inputs) {
  services.chainHasFailed = false;
  bindInputs(inputs);
  int64_t count = countMicrobatches(services.manifest, inputs);
  if (Captures *captures = offloader.getCaptures())
    captures->beginRun(bindings.batch, count);
  int64_t started = 0;
  int64_t drained = 0;
  for (int64_t first = 0; first < count; first += chain) {
    int64_t end = std::min(first + chain, count);
    for (; started < std::min(end + services.manifest.prefetch, count);
         ++started) {
      getSlot(started).start(started, count);
      if (prefetch)
        getSlot(started).getFrame().call(prefetch);
    }
    computeWave(first, end);
    for (; drained < (services.manifest.overlaps && end < count ? first : end);
         ++drained)
      getSlot(drained).getFrame().drain();
    progress.fetch_add(services.rehearsing ? 0 : end - first,
                       std::memory_order_relaxed);
  }
}

void Rank::computeWave(int64_t first, int64_t end) {
  members.clear();
  for (int64_t index = first; index < end; ++index) {
    getSlot(index).bind();
    members.push_back(&getSlot(index).getFrame());
  }
  if (members.size() == 1)
    members[0]->call(body);
  else if (wave && std::ssize(members) == chain)
    Frame::call(wave, members);
  else
    services.ring.run(members.size(), [this](size_t member) {
      if (!services.chainHasFailed)
        members[member]->call(body);
    });
  for (int64_t index = first; index < end; ++index)
    getSlot(index).collect();
}

void Rank::bindOutputs(std::span<const std::optional<Tensor>> outputs) {
  for (size_t i = 0; i < stage.results.size(); ++i)
    bindings.results[i].target = outputs[stage.results[i].index];
}

Tensor Rank::getOutput(size_t output) const {
  auto port = std::ranges::find(stage.results, output, &Manifest::Port::index);
  return bindings.results.at(port - stage.results.begin()).whole;
}
