// Takes one stage of a program through the steps of its schedule.

#include "exec/Rank.h"
#include "common/Error.h"
#include "exec/GemmWarmUp.h"

#include <algorithm>
#include <utility>

using namespace baton;

Rank::Rank(const Manifest &manifest, int number, const StageCode &code,
           Device &host, Accelerator *accelerator, Clock::duration timeout,
           OffloadOptions offloads, const std::atomic<bool> &isStopped)
    : services{manifest, host,           accelerator, number,
               timeout,  code.externals, isStopped},
      code(code), offloads(std::move(offloads)),
      bindings{manifest.stages.at(number / manifest.width)} {
  for (int64_t member = 0; member < (getStage().yields ? manifest.chain : 1);
       ++member) {
    RankServices::Member &own = services.members.emplace_back();
    if (member > 0 && accelerator && manifest.hasMemberStreams)
      own.pool.emplace(accelerator->getMemory(), services.meter);
  }
  // The last is for weights, which may be prepared in the midst of any call.
  services.members.emplace_back();
}

void Rank::connect(Transport &transport) {
  services.offloader = &offloader.emplace(services, offloads);
  services.hostGroup = makeHostGroup(transport, services.manifest.width);
  services.transport = &transport;
}

void Rank::reset() {
  seats.clear();
  offloader.reset();
  services.mirrors.clear();
  services.queued.clear();
  services.hostGroup.reset();
  services.transport = nullptr;
  services.rehearsing = false;
}

static int64_t getBatchSize(const Manifest &manifest,
                            std::span<const Tensor> inputs) {
  return manifest.microbatches == 1
             ? 0
             : inputs[manifest.batchInput].type.shape[manifest.batchDim];
}

int64_t Rank::countMicrobatches(const Manifest &manifest,
                                std::span<const Tensor> inputs) {
  // An empty batch still runs once, to give the outputs their shapes.
  return std::clamp<int64_t>(getBatchSize(manifest, inputs), 1,
                             manifest.microbatches);
}

void Rank::forEachPool(auto visit) {
  std::invoke(visit, services.pool);
  for (RankServices::Member &member : services.members)
    if (member.pool)
      std::invoke(visit, *member.pool);
}

bool Rank::isKeepingMemory() {
  bool isKeeping = true;
  forEachPool([&](BufferPool &pool) { isKeeping &= pool.isKeeping(); });
  return isKeeping;
}

void Rank::leaveRehearsal() {
  for (Seat &seat : seats)
    seat.state.getFrame().drain();
  services.accelerator->selectStream(0);
}

bool Rank::rehearseOnce(const Tensors &tensors, Accelerator::Phase phase) {
  services.accelerator->setPhase(phase);
  try {
    takeSteps(tensors);
    return true;
  } catch (const RehearsalEnds &) {
    leaveRehearsal();
    return false;
  }
}

bool Rank::allocateFor(const Tensors &tensors) {
  services.trace = nullptr;
  services.accelerator->setTrace(nullptr);
  services.rehearsing = true;
  forEachPool(&BufferPool::beginRehearsal);
  bool sawEverything = false;
  try {
    sawEverything = rehearseOnce(tensors, Accelerator::Phase::Sizing);
  } catch (const OutOfMemory &) {
    if (!isKeepingMemory())
      throw;
    // These tensors may fit without what was kept for others.
    leaveRehearsal();
    releaseRunsBuffers();
    forEachPool(&BufferPool::giveUp);
    sawEverything = rehearseOnce(tensors, Accelerator::Phase::Sizing);
  }
  if (!sawEverything)
    warmUpGemms(services);
  offloader->pinPool(sawEverything);
  return sawEverything;
}

/// Only once the pools have stopped growing does a run get the same addresses
/// each time, which a graph needs.
void Rank::captureFor(const Tensors &tensors) {
  rehearseOnce(tensors, Accelerator::Phase::Capturing);
  forEachPool(&BufferPool::keep);
  services.rehearsing = false;
  services.accelerator->setPhase(Accelerator::Phase::Running);
}

void Rank::run(const Tensors &tensors, Trace *trace) {
  services.trace = trace;
  if (services.accelerator)
    services.accelerator->setTrace(trace);
  takeSteps(tensors);
  Frame::awaitQueued(services, 0);
  offloader->drain();
  if (services.accelerator)
    services.accelerator->finish();
}

/// A run that starts with nothing gets the same addresses after any other.
void Rank::releaseRunsBuffers() {
  for (RankServices::Member &member : services.members)
    member.arena.reset();
  for (Argument &argument : bindings.arguments)
    argument.storage.reset();
}

void Rank::noteCallersMemory(const Tensors &tensors) {
  services.accelerator->forgetMovable();
  auto note = [&](const Tensor &tensor) {
    if (tensor.gpu)
      services.accelerator->noteMovable(tensor.data.get(),
                                        tensor.type.getBytes());
  };
  std::ranges::for_each(tensors.inputs, note);
  for (const Result &result : tensors.results)
    if (result.target)
      note(*result.target);
}

void Rank::bind(const Tensors &tensors) {
  services.pool.refund(std::exchange(inputBytes, 0));
  if (services.accelerator) {
    releaseRunsBuffers();
    noteCallersMemory(tensors);
  }
  bindings.inputSizes.clear();
  for (const Tensor &input : tensors.inputs)
    bindings.inputSizes.push_back(input.type.shape.data());
  for (size_t i = 0; i < bindings.arguments.size(); ++i) {
    const Manifest::Port &port = getStage().arguments[i];
    if (port.source != Manifest::Port::Source::Input)
      continue;
    Argument &argument = bindings.arguments[i];
    argument.whole = tensors.inputs[port.index];
    if (!port.batch)
      argument.expose(services);
    if (!services.accelerator) {
      services.pool.charge(argument.whole.type.getBytes());
      inputBytes += argument.whole.type.getBytes();
    }
  }
  bindings.results = tensors.results;
  bindings.resultPool = tensors.results.data() == ownResults.data()
                            ? &services.getHostPool()
                            : &services.pinnedPool;
  for (Result &result : bindings.results)
    result.isPlaced = false;
  bindings.batch = getBatchSize(services.manifest, tensors.inputs);
}

/// The first that is free, so that every run uses the same memory.
Microbatch &Rank::takeSeat(const Step &step) {
  auto free = std::ranges::find_if(seats, [&](const Seat &seat) {
    return seat.member == step.member && !seat.microbatch;
  });
  Seat &seat =
      free != seats.end() ? *free : seats.emplace_back(*this, step.member);
  seat.microbatch = step.microbatch;
  return seat.state;
}

Rank::Seat &Rank::findSeat(int64_t microbatch) {
  return *std::ranges::find(seats, microbatch, &Seat::microbatch);
}

void Rank::takeSteps(const Tensors &tensors) {
  const Manifest &manifest = services.manifest;
  services.chainHasFailed = false;
  for (Seat &seat : seats)
    seat.microbatch.reset();
  bind(tensors);
  int64_t count = countMicrobatches(manifest, tensors.inputs);
  if (Captures *captures = offloader->getCaptures())
    captures->beginRun(bindings.batch, count);
  auto take = [&](const Step &step) {
    if (step.kind == Step::Kind::Start) {
      Microbatch &microbatch = takeSeat(step);
      microbatch.start(step.microbatch, count);
      if (code.prefetch)
        microbatch.getFrame().call(code.prefetch);
    } else if (step.kind == Step::Kind::Compute) {
      computeWave(step);
    } else {
      Seat &seat = findSeat(step.microbatch);
      seat.state.getFrame().drain();
      seat.microbatch.reset();
    }
  };
  forEachStep({std::ssize(manifest.stages), count, manifest.chain,
               manifest.prefetch, manifest.overlaps},
              services.number / manifest.width, getStage().yields,
              std::ref(take));
}

void Rank::computeWave(const Step &step) {
  members.clear();
  for (int64_t member = 0; member < step.members; ++member) {
    Microbatch &microbatch = findSeat(step.microbatch + member).state;
    microbatch.bind();
    members.push_back(&microbatch.getFrame());
  }
  if (members.size() == 1)
    members[0]->call(code.body);
  else if (code.wave && std::ssize(members) == services.manifest.chain)
    Frame::call(code.wave, members);
  else
    services.ring.run(members.size(), [this](size_t member) {
      if (!services.chainHasFailed)
        members[member]->call(code.body);
    });
  for (int64_t member = 0; member < step.members; ++member)
    findSeat(step.microbatch + member).state.collect();
  if (!services.rehearsing)
    progress.fetch_add(step.members, std::memory_order_relaxed);
}

Tensor Rank::getOutput(size_t output) const {
  const std::vector<Manifest::Port> &ports = getStage().results;
  auto port = std::ranges::find(ports, output, &Manifest::Port::index);
  return ownResults.at(port - ports.begin()).whole;
}
