// The offloads of the C interface that are in flight, and their pool.

#ifndef BATON_RUNTIME_API_OFFLOADQUEUE_H
#define BATON_RUNTIME_API_OFFLOADQUEUE_H

#include "baton/runtime/offload.h"
#include "exec/RangeAllocator.h"
#include "exec/Worker.h"
#include "hal/CopyStream.h"

#include <list>

namespace baton {

/// Shared with the tickets, which may outlive their offloader.
class OffloadQueue {
public:
  struct Offload {
    struct Item {
      std::string key;
      Shape sizes;
      size_t elementBytes;
      Runs source;
      /// Null for the host.
      CopyStream *gpu;
      RangeAllocator::Range range{};
      Fence produced{};
      Fence copied{};
      bool isStarted = false;
    };

    std::vector<Item> items;
    BatonOffloadCallbacks callbacks{};
    /// Held by whoever is completing it.
    std::mutex mutex;
    /// Fixed once it `isOver`.
    std::exception_ptr failure;
    std::atomic<bool> isOver = false;
    std::atomic<bool> wasReported = false;
    std::mutex ticketMutex;
    /// Without one, nobody can read the copies after the callbacks.
    bool hasTicket = true;
    Worker::Done done;
  };
  using SharedOffload = std::shared_ptr<Offload>;

  explicit OffloadQueue(const BatonOffloaderOptions &options);

  SharedOffload start(std::span<const BatonNamedTensor> tensors,
                      const BatonOffloadCallbacks &callbacks);
  /// Both throw the offload's failure.
  bool poll(const SharedOffload &offload);
  void wait(const SharedOffload &offload);
  static void dropTicket(Offload &offload);
  /// For all that have `key`, or with null for all.
  void drain(const char *key);
  /// Ends the workers, once every offload is over.
  void close();

  BatonView getCopy(const Offload::Item &item) const;
  bool isPinned() const { return pinned; }

private:
  CopyStream &openGpu(int ordinal);
  void reserve(Offload &offload);
  void startCopy(Offload::Item &item);
  /// Completes it if its copies have arrived, and returns whether it is over.
  bool advance(Offload &offload);
  void runCallbacks(Offload &offload);
  void complete(const SharedOffload &offload);
  void await(const SharedOffload &offload);
  /// Those that are in flight, or have a failure to report; the oldest first.
  std::vector<SharedOffload> listOpen();

  bool completesInline;
  Clock::duration timeout;
  std::mutex mutex;
  std::map<int, std::unique_ptr<CopyStream>> gpus;
  RangeAllocator ranges;
  std::shared_ptr<std::byte> memory;
  bool pinned = false;
  std::list<SharedOffload> open;
  /// A copy that has timed out may yet write to its room.
  std::vector<SharedOffload> abandoned;
  /// One for each GPU, and under null one for the host.
  std::map<CopyStream *, Worker> workers;
};

} // namespace baton

#endif // BATON_RUNTIME_API_OFFLOADQUEUE_H
