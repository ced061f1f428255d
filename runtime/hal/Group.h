// The collectives among the ranks of one stage.

#ifndef BATON_RUNTIME_HAL_GROUP_H
#define BATON_RUNTIME_HAL_GROUP_H

#include "baton/runtime/abi.h"
#include "common/Tensor.h"
#include "hal/Transport.h"

namespace baton {

/// One rank's side of a collective. It stays where it is until it is complete
/// or the transport has been aborted.
///
/// Ranks trade *blocks*. A tensor that is split or joined holds one for each
/// rank, as so many `runs` of each in turn.
struct Exchange {
  /// Fills in all but the destination and the scratch, and the result's
  /// `sizes`. Throws if the operand does not split evenly.
  void describe(const BatonCollective &collective, int width,
                std::span<int64_t> sizes);

  /// Then makes it an all-to-all of as many rows as `exchangeRows` is told, for
  /// the rank at `index`. `offsets` has twice one more than the width. Throws
  /// if they do not fit.
  void count(const BatonCollective &collective, const int64_t *counts,
             int index, std::span<size_t> offsets);
  bool isCounted() const { return !sent.empty(); }

  int64_t reduction = BATON_REDUCE_NONE;
  ElementType element;
  size_t blockBytes = 0;
  /// Zero if every rank gets the whole source.
  size_t splitRuns = 0;
  /// Zero if the blocks are reduced.
  size_t joinRuns = 0;
  const std::byte *source = nullptr;
  std::byte *scratch = nullptr;
  /// The destination, and the outcome.
  Transfer *result = nullptr;
  /// If it is counted: where each rank's rows begin in the source and in the
  /// destination, and where the last ones end.
  std::span<const size_t> sent{}, received{};
};

/// Only its rank's thread calls it. All ranks start their exchanges in one
/// order.
class Group {
public:
  virtual ~Group() = default;

  virtual size_t getScratchBytes(const Exchange &exchange) const = 0;
  /// Notes, in a rehearsal, that runs will start such an exchange.
  virtual void expect([[maybe_unused]] const Exchange &exchange) {}
  /// All ranks call this outside a run. It does what would block those
  /// exchanges, and unless the rehearsal `sawEverything`, others of any size.
  virtual void connect([[maybe_unused]] bool sawEverything) {}
  virtual void start(Exchange &exchange) = 0;
  /// Lets exchanges of several steps take the next, without blocking.
  virtual void advance() {}
  /// Returns false if the deadline comes first.
  virtual bool wait(Exchange &exchange, Clock::time_point deadline) = 0;
};

/// For tensors in the host's memory. The stage has `width` ranks.
std::unique_ptr<Group> makeHostGroup(Transport &transport, int width);

/// Writes the reduction of two or more `blocks`, in their order, to `total`.
void reduce(const Exchange &exchange, std::byte *total,
            std::span<const std::byte *const> blocks, size_t bytes);

} // namespace baton

#endif // BATON_RUNTIME_HAL_GROUP_H
