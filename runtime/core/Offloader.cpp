// Copies a rank's keys to a bounded pool and back, behind its compute.

#include "core/Offloader.h"
#include "core/Error.h"

#include <cstring>
#include <utility>

using namespace baton;

constexpr size_t kDefaultPoolBytes = size_t{1} << 30;
constexpr size_t kNoLimit = SIZE_MAX / 2;

Offloader::Offloader(RankServices &rank, const OffloadOptions &options)
    : rank(rank), askedBytes(options.poolBytes) {
  const Manifest &manifest = rank.manifest;
  ranges.emplace(askedBytes.value_or(
      manifest.memoryBudget ? kNoLimit : kDefaultPoolBytes));
  if (options.captureDirectory)
    captures.emplace(manifest, *options.captureDirectory);
  if (manifest.keys.empty() || rank.accelerator)
    return;
  if (manifest.memoryBudget)
    file.emplace(ScratchFile::getDefaultDirectory(), "offloaded tensors");
  else
    memory = reserveRegion(ranges->getCapacity());
}

void Offloader::pinPool(bool sawEverything) {
  if (rank.manifest.keys.empty())
    return;
  // Room for one wave while the last one's copies end.
  size_t bytes =
      std::max(2 * expectedBytes * rank.manifest.chain,
               sawEverything ? 1 : askedBytes.value_or(kDefaultPoolBytes));
  ranges.emplace(std::min(bytes, ranges->getCapacity()));
  memory = rank.pinnedPool.acquire(ranges->getCapacity());
}

Offloader::SharedStored Offloader::reserve(size_t key, Shape sizes,
                                           const Trace::Span &label) {
  const Manifest::Key &described = rank.manifest.keys.at(key);
  size_t bytes = TensorType{described.type.element, sizes}.getBytes();
  auto stored = std::make_shared<Stored>(Stored{std::move(sizes), bytes});
  if (rank.rehearsing || bytes == 0)
    return stored;
  retireComplete();
  for (;; retireOldest()) {
    stored->range = ranges->tryAcquire(bytes);
    if (stored->range)
      return stored;
    if (pending.empty())
      throw Error(Status::RunFailure, label.site->location,
                  ": the pinned pool of ", ranges->getCapacity(),
                  " bytes has no room for the ", bytes, " of \"",
                  described.name, "\" beside the ", ranges->getUsedBytes(),
                  " that await a reload (rank ", rank.transport.getRank(),
                  ", micro-batch ", label.microbatch,
                  "); raise --pinned-pool, or use more micro-batches");
  }
}

Offloader::SharedCopy Offloader::post(SharedCopy copy,
                                      std::function<void()> job) {
  copy->onHost = worker.post([job = std::move(job), &span = copy->span] {
    span.begin = Clock::now();
    job();
    span.end = Clock::now();
  });
  return copy;
}

Offloader::SharedCopy Offloader::store(SharedStored stored,
                                       const std::byte *source,
                                       std::optional<Captures::Place> capture,
                                       const Trace::Span &label) {
  if (!stored->range)
    return std::make_shared<Copy>(Copy{nullptr, label});
  size_t offset = stored->range.getOffset();
  size_t bytes = stored->bytes;
  SharedCopy copy = pending.emplace_back(
      std::make_shared<Copy>(Copy{std::move(stored), label}));
  if (rank.accelerator) {
    copy->capture = capture;
    copy->onDevice = copy->stored->written = rank.accelerator->download(
        memory.get() + offset, source, bytes, label.microbatch);
    return copy;
  }
  return post(copy, [=, this] {
    if (file)
      file->write(offset, source, bytes);
    else
      std::memcpy(memory.get() + offset, source, bytes);
    if (capture)
      captures->write(*capture, source);
  });
}

Offloader::SharedCopy Offloader::load(SharedStored stored,
                                      std::byte *destination,
                                      const Trace::Span &label) {
  if (!stored->range)
    return std::make_shared<Copy>(Copy{nullptr, label});
  retireComplete();
  size_t offset = stored->range.getOffset();
  size_t bytes = stored->bytes;
  SharedCopy copy = pending.emplace_back(
      std::make_shared<Copy>(Copy{std::move(stored), label}));
  if (rank.accelerator) {
    rank.accelerator->computeAfter(copy->stored->written);
    copy->onDevice = rank.accelerator->upload(
        destination, memory.get() + offset, bytes, label.microbatch);
    return copy;
  }
  // The worker has done the offload by then, since it keeps their order.
  return post(copy, [=, this] {
    if (file)
      file->read(offset, destination, bytes);
    else
      std::memcpy(destination, memory.get() + offset, bytes);
  });
}

void Offloader::await(const Copy &copy) {
  if (rank.accelerator)
    rank.accelerator->computeAfter(copy.onDevice);
  else
    finish(copy);
}

void Offloader::finish(const Copy &copy) {
  if (rank.accelerator)
    rank.accelerator->wait(copy.onDevice);
  else if (copy.onHost.valid())
    copy.onHost.get();
}

void Offloader::startCapture(Copy &copy) {
  if (std::optional<Captures::Place> place = std::exchange(copy.capture, {}))
    copy.onHost = worker.post(
        [this, place, data = memory.get() + copy.stored->range.getOffset()] {
          captures->write(*place, data);
        });
}

void Offloader::retireOldest() {
  Copy &copy = *pending.front();
  finish(copy);
  startCapture(copy);
  if (copy.onHost.valid())
    copy.onHost.get();
  // A GPU traces its own copies.
  if (rank.trace && !rank.accelerator)
    rank.trace->add(copy.span);
  // Its ticket may live on for the rest of a long loop.
  copy = {nullptr, copy.span};
  pending.pop_front();
}

void Offloader::retireComplete() {
  // In order, so that the latest capture of a key is written last.
  size_t arrived = 0;
  for (const SharedCopy &copy : pending) {
    if (copy->onDevice && !copy->onDevice->isComplete())
      break;
    startCapture(*copy);
    ++arrived;
  }
  for (; arrived > 0 && (!pending.front()->onHost.valid() ||
                         Worker::isOver(pending.front()->onHost));
       --arrived)
    retireOldest();
}

void Offloader::drain() {
  while (!pending.empty())
    retireOldest();
}
