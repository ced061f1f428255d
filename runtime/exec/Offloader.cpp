// Copies a rank's keys to a bounded pool and back, behind its compute.

#include "exec/Offloader.h"
#include "common/Error.h"

#include <cstring>
#include <utility>

using namespace baton;

constexpr size_t kDefaultPoolBytes = size_t{1} << 30;
constexpr size_t kNoLimit = SIZE_MAX / 2;

Offloader::Offloader(RankServices &rank, const OffloadOptions &options)
    : rank(rank), askedBytes(options.poolBytes) {
  const Manifest &manifest = rank.manifest;
  ranges.emplace(getLimit());
  if (options.captureDirectory)
    captures.emplace(manifest, *options.captureDirectory);
  if (!manifest.keys.empty() && !rank.accelerator && manifest.memoryBudget)
    file.emplace(ScratchFile::getDefaultDirectory(), "offloaded tensors");
}

size_t Offloader::getLimit() const {
  return askedBytes.value_or(rank.manifest.memoryBudget ? kNoLimit
                                                        : kDefaultPoolBytes);
}

void Offloader::pinPool(bool sawEverything) {
  if (rank.manifest.keys.empty())
    return;
  // Room for one wave while the last one's copies end.
  size_t bytes =
      std::max(2 * expectedBytes * rank.manifest.chain,
               sawEverything ? 1 : askedBytes.value_or(kDefaultPoolBytes));
  bytes = std::min(bytes, getLimit());
  // It only grows, since the shapes of earlier rehearsals may come again.
  if (memory && bytes <= ranges->getCapacity())
    return;
  ranges.emplace(bytes);
  memory.reset();
  rank.pinnedPool.trim();
  memory = rank.pinnedPool.acquire(bytes);
}

Offloader::SharedStored Offloader::reserve(size_t key,
                                           std::span<const int64_t> sizes,
                                           const Trace::Span &label) {
  const Manifest::Key &described = rank.manifest.keys.at(key);
  size_t bytes = countBytes(described.type.element, sizes);
  auto stored = std::allocate_shared<Stored>(
      pending.get_allocator(),
      Stored{{sizes.begin(), sizes.end(), &rank.recycler}, bytes});
  if (rank.rehearsing || bytes == 0)
    return stored;
  retireComplete();
  for (;; retireOldest()) {
    stored->range = ranges->tryAcquire(bytes);
    if (stored->range && !rank.accelerator && !file)
      stored->buffer = rank.pinnedPool.acquire(bytes);
    if (stored->range)
      return stored;
    if (pending.empty())
      throw Error(Status::RunFailure, label.site->location,
                  ": the pinned pool of ", ranges->getCapacity(),
                  " bytes has no room for the ", bytes, " of \"",
                  described.name, "\" beside the ", ranges->getUsedBytes(),
                  " that await a reload (rank ", rank.number, ", micro-batch ",
                  label.microbatch,
                  "); raise --pinned-pool, or use more micro-batches");
  }
}

Offloader::SharedCopy Offloader::makeCopy(SharedStored stored,
                                          const Trace::Span &label) {
  return std::allocate_shared<Copy>(pending.get_allocator(),
                                    Copy{std::move(stored), label});
}

/// A reload finds its offload done, since the worker keeps their order.
void Offloader::copyOnHost(Copy &copy) {
  auto job = [this, &copy] {
    copy.span.begin = Clock::now();
    size_t offset = copy.stored->range.getOffset();
    size_t bytes = copy.stored->bytes;
    if (copy.source && file)
      file->write(offset, copy.source, bytes);
    else if (copy.source)
      std::memcpy(copy.stored->buffer.get(), copy.source, bytes);
    else if (file)
      file->read(offset, copy.destination, bytes);
    else
      std::memcpy(copy.destination, copy.stored->buffer.get(), bytes);
    if (copy.capture)
      captures->write(*copy.capture, copy.source);
    copy.span.end = Clock::now();
  };
  copy.onHost = worker.post(job, &rank.recycler);
}

Offloader::SharedCopy Offloader::store(const SharedStored &stored,
                                       const std::byte *source,
                                       std::optional<Captures::Place> capture,
                                       const Trace::Span &label) {
  if (!stored->range)
    return makeCopy(nullptr, label);
  SharedCopy copy = pending.emplace_back(makeCopy(stored, label));
  copy->source = source;
  copy->capture = capture;
  if (rank.accelerator)
    copy->onDevice = stored->written =
        rank.accelerator->download(memory.get() + stored->range.getOffset(),
                                   source, stored->bytes, label.microbatch);
  else
    copyOnHost(*copy);
  return copy;
}

Offloader::SharedCopy Offloader::load(const SharedStored &stored,
                                      std::byte *destination,
                                      const Trace::Span &label) {
  if (!stored->range)
    return makeCopy(nullptr, label);
  retireComplete();
  SharedCopy copy = pending.emplace_back(makeCopy(stored, label));
  copy->destination = destination;
  if (rank.accelerator) {
    rank.accelerator->computeAfter(stored->written);
    copy->onDevice = rank.accelerator->upload(
        destination, memory.get() + stored->range.getOffset(), stored->bytes,
        label.microbatch);
  } else {
    copyOnHost(*copy);
  }
  return copy;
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
  if (!rank.accelerator)
    return;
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
