// The offloads of the C interface that are in flight, and their pool.

#include "api/OffloadQueue.h"
#include "api/Boundary.h"
#include "hal/Polling.h"

#include <algorithm>
#include <iostream>
#include <set>
#include <sys/mman.h>
#include <utility>

using namespace baton;
using Item = OffloadQueue::Offload::Item;

constexpr size_t kDefaultPoolBytes = size_t{256} << 20;

static thread_local bool isInCallback = false;

static void requireNoCallback() {
  require(!isInCallback, "a callback cannot offload or wait, since it would "
                         "wait for itself; do so after it has returned");
}

/// Pageable memory that takes no room until it is written.
static std::shared_ptr<std::byte> reserveRegion(size_t bytes) {
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED)
    throw Error(Status::RunFailure, "out of memory: cannot reserve a pool of ",
                bytes, " bytes; ask for a smaller one");
  return {static_cast<std::byte *>(data),
          [bytes](std::byte *start) { munmap(start, bytes); }};
}

OffloadQueue::OffloadQueue(const BatonOffloaderOptions &options)
    : completesInline(options.completesInline != 0),
      timeout(toTimeout(options.timeoutSeconds)),
      ranges(options.poolBytes ? options.poolBytes : kDefaultPoolBytes) {
  if (options.usesGpus) {
    memory = openGpu(options.gpu).pin(ranges.getCapacity());
    pinned = memory != nullptr;
  }
  if (options.usesGpus && !pinned)
    std::cerr << concat("baton: warning: the driver refused to pin ",
                        ranges.getCapacity(),
                        " bytes, so offloads go to pageable memory\n");
  if (!pinned)
    memory = reserveRegion(ranges.getCapacity());
}

CopyStream &OffloadQueue::openGpu(int ordinal) {
  require(ordinal >= 0, "a GPU's ordinal is not negative");
  std::lock_guard lock(mutex);
  if (!gpus.contains(ordinal)) {
    auto *create = reinterpret_cast<decltype(&batonCreateCopyStream)>(
        loadEntry("cuda", "batonCreateCopyStream"));
    std::unique_ptr<CopyStream> made(create(ordinal));
    gpus[ordinal] = std::move(made);
  }
  return *gpus[ordinal];
}

std::vector<OffloadQueue::SharedOffload> OffloadQueue::listOpen() {
  std::lock_guard lock(mutex);
  open.remove_if([](const SharedOffload &offload) {
    return offload->isOver && (!offload->failure || offload->wasReported);
  });
  return {open.begin(), open.end()};
}

void OffloadQueue::reserve(Offload &offload) {
  for (Item &item : offload.items) {
    while (item.source.bytes > 0) {
      // Listed first, so that none can end unseen after the attempt.
      std::vector<SharedOffload> earlier = listOpen();
      std::erase_if(earlier, [](const SharedOffload &other) {
        return other->isOver.load();
      });
      item.range = ranges.tryAcquire(item.source.bytes);
      if (item.range)
        break;
      if (earlier.empty())
        throw Error(Status::RunFailure, "the pool of ", ranges.getCapacity(),
                    " bytes has no room for the ", item.source.bytes, " of \"",
                    item.key, "\" beside the ", ranges.getUsedBytes(),
                    " that tickets hold; destroy those, or raise poolBytes");
      await(earlier.front());
    }
  }
}

void OffloadQueue::startCopy(Item &item) {
  if (std::exchange(item.isStarted, true) || item.source.bytes == 0)
    return;
  std::byte *destination = memory.get() + item.range.getOffset();
  if (item.gpu)
    item.copied = item.gpu->download(destination, item.source, item.produced);
  else
    item.source.gather(destination);
}

OffloadQueue::SharedOffload
OffloadQueue::start(std::span<const BatonNamedTensor> tensors,
                    const BatonOffloadCallbacks &callbacks) {
  requireNoCallback();
  auto offload = std::make_shared<Offload>();
  offload->callbacks = callbacks;
  std::set<std::string_view> keys;
  for (const auto &[key, view, isOnGpu, gpu, stream] : tensors) {
    require(key && keys.insert(key).second,
            "each tensor of an offload needs a key of its own");
    Runs source = findRuns(&view);
    Item &item = offload->items.emplace_back(
        Item{key, Shape(view.sizes, view.sizes + view.rank), view.elementBytes,
             std::move(source), isOnGpu ? &openGpu(gpu) : nullptr});
    if (item.gpu)
      item.produced = item.gpu->mark(stream);
  }
  reserve(*offload);
  try {
    // What would block the caller is left to whoever completes the offload.
    for (Item &item : offload->items)
      if (item.gpu && pinned)
        startCopy(item);
  } catch (...) {
    offload->failure = std::current_exception();
  }
  std::lock_guard lock(mutex);
  if (!completesInline)
    offload->done =
        workers[tensors.empty() ? nullptr : offload->items.front().gpu].post(
            [this, offload] { complete(offload); });
  return open.emplace_back(offload);
}

BatonView OffloadQueue::getCopy(const Item &item) const {
  return {memory.get() + item.range.getOffset(), item.elementBytes,
          item.sizes.size(), item.sizes.data(), nullptr};
}

void OffloadQueue::runCallbacks(Offload &offload) {
  const auto &[release, complete, destroy, context] = offload.callbacks;
  std::vector<BatonNamedTensor> copies;
  copies.reserve(offload.items.size());
  for (const Item &item : offload.items)
    copies.push_back({item.key.c_str(), getCopy(item), 0, 0, nullptr});
  isInCallback = true;
  if (release)
    release(context);
  BatonError error = nullptr;
  if (complete && !offload.failure)
    if (BatonError thrown = guard([&, call = complete, given = context] {
          error = call(given, copies.data(), copies.size());
        }))
      error = thrown;
  if (destroy)
    destroy(context);
  isInCallback = false;
  if (error)
    offload.failure = std::make_exception_ptr(
        Error(Status::RunFailure, batonErrorGetMessage(error)));
  batonErrorDestroy(error);
}

static void giveRoomBack(OffloadQueue::Offload &offload) {
  for (Item &item : offload.items)
    item.range = {};
}

void OffloadQueue::dropTicket(Offload &offload) {
  std::lock_guard lock(offload.ticketMutex);
  offload.hasTicket = false;
  // One that has failed has done so already, or must keep its room.
  if (offload.isOver && !offload.failure)
    giveRoomBack(offload);
}

bool OffloadQueue::advance(Offload &offload) {
  std::lock_guard lock(offload.mutex);
  if (offload.isOver)
    return true;
  for (Item &item : offload.items) {
    try {
      if (!offload.failure) {
        // A copy to pageable memory would block until then.
        if (item.gpu && !item.isStarted && !item.gpu->isComplete(item.produced))
          return false;
        startCopy(item);
      }
      if (item.copied && !item.gpu->isComplete(item.copied))
        return false;
    } catch (...) {
      offload.failure =
          offload.failure ? offload.failure : std::current_exception();
    }
  }
  runCallbacks(offload);
  std::lock_guard ticket(offload.ticketMutex);
  if (offload.failure || !offload.hasTicket)
    giveRoomBack(offload);
  offload.isOver = true;
  return true;
}

void OffloadQueue::complete(const SharedOffload &offload) {
  if (pollUntil(Clock::now() + timeout, [&] { return advance(*offload); }))
    return;
  std::scoped_lock lock(offload->mutex, mutex);
  if (offload->isOver)
    return;
  offload->failure = std::make_exception_ptr(
      Error(Status::RunFailure, "an offload is not complete after ",
            std::chrono::duration<double>(timeout).count(),
            " s; the work before it on its stream has not ended"));
  abandoned.push_back(offload);
  offload->isOver = true;
}

void OffloadQueue::await(const SharedOffload &offload) {
  requireNoCallback();
  if (!completesInline)
    return offload->done.get();
  // In order, so that the callbacks of a key that is reused see the latest
  // last.
  for (const SharedOffload &earlier : listOpen())
    if (!offload->isOver)
      complete(earlier);
}

bool OffloadQueue::poll(const SharedOffload &offload) {
  if (completesInline && !isInCallback)
    for (const SharedOffload &earlier : listOpen())
      if (offload->isOver || !advance(*earlier))
        break;
  if (!offload->isOver)
    return false;
  if (!offload->failure)
    return true;
  offload->wasReported = true;
  std::rethrow_exception(offload->failure);
}

void OffloadQueue::wait(const SharedOffload &offload) {
  if (!offload->isOver)
    await(offload);
  poll(offload);
}

void OffloadQueue::drain(const char *key) {
  std::vector<SharedOffload> chosen = listOpen();
  std::erase_if(chosen, [&](const SharedOffload &offload) {
    return key && std::ranges::none_of(offload->items, [&](const Item &item) {
             return item.key == key;
           });
  });
  for (const SharedOffload &offload : chosen)
    await(offload);
  for (const SharedOffload &offload : chosen)
    if (!offload->wasReported)
      poll(offload);
}

void OffloadQueue::close() {
  for (const SharedOffload &offload : listOpen())
    await(offload);
  workers.clear();
  // Freeing it would wait for a copy that may never end.
  if (!abandoned.empty())
    (void)new std::shared_ptr<std::byte>(memory);
}
