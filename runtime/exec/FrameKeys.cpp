// A micro-batch's offloads and reloads.

#include "common/Error.h"
#include "exec/Frame.h"

#include <utility>

using namespace baton;
using Category = Trace::Category;

int64_t Frame::offload(const BatonOffload *tensors, int64_t count,
                       int64_t site) {
  Offloader &offloader = *rank.offloader;
  Captures *captures = rank.rehearsing ? nullptr : offloader.getCaptures();
  Ticket &ticket = addTicket(Category::Copy, 0, nullptr, 0, site);
  for (const auto &[key, isAwaited, data, sizes] : std::span(tensors, count)) {
    // The old copy first, since its room may be the only one.
    keys.erase(key);
    size_t dims = rank.manifest.keys.at(key).type.shape.size();
    Offloader::SharedStored stored =
        offloader.reserve(key, {sizes, dims}, ticket.span);
    offloadedBytes += stored->bytes + RangeAllocator::kAlignment;
    if (isAwaited)
      keys[key] = stored;
    std::optional<Captures::Place> place;
    if (captures)
      place = captures->place(key, Shape(sizes, sizes + dims), rowOffset, rows);
    if (place)
      captured[key] = place->region;
    ticket.sources.push_back(data);
    ticket.copies.push_back(offloader.store(
        stored, static_cast<std::byte *>(data), place, ticket.span));
  }
  if (rank.rehearsing)
    offloader.expect(offloadedBytes);
  return std::ssize(tickets) - 1;
}

int64_t Frame::reload(int64_t key, int64_t isLast, int64_t site) {
  auto found = keys.find(key);
  if (found == keys.end())
    throw Error(Status::RunFailure, rank.manifest.sites.at(site).location,
                ": \"", rank.manifest.keys.at(key).name,
                "\" is reloaded, but has not been offloaded (rank ",
                rank.number, ", micro-batch ", microbatch,
                "); offload it on every path that leads here");
  Offloader::SharedStored stored = found->second;
  if (isLast)
    keys.erase(found);
  Ticket &ticket =
      addTicket(Category::Copy, 0, acquire(stored->bytes), stored->bytes, site);
  ticket.sizes = stored->sizes;
  ticket.tensor = {ticket.transfer.data, ticket.sizes.data()};
  ticket.copies.push_back(
      rank.offloader->load(stored, ticket.transfer.data, ticket.span));
  return std::ssize(tickets) - 1;
}

void Frame::awaitCopies(const Ticket &ticket, const Manifest::Site &site) {
  if (ticket.copies.empty())
    return;
  Clock::time_point begin = Clock::now();
  for (const Offloader::SharedCopy &copy : ticket.copies)
    rank.offloader->await(*copy);
  if (rank.trace && !rank.accelerator)
    rank.trace->addUntilNow({Category::Wait, microbatch, begin, {}, &site});
}

/// Which buffers are free never depends on how fast a copy is. So a run takes
/// the memory that the compiler has counted on, at the rehearsal's addresses.
void Frame::releaseCopies(Ticket &ticket) {
  if (ticket.sources.empty()) {
    buffers.erase(ticket.transfer.data);
    return;
  }
  Ticket *earlier = std::exchange(lingering, &ticket);
  if (!earlier)
    return;
  awaitCopies(*earlier, *earlier->span.site);
  for (void *source : earlier->sources)
    buffers.erase(source);
  earlier->sources.clear();
}

void Frame::forgetKeys() {
  keys.clear();
  for (auto [key, region] : captured)
    ++region->writers;
  captured.clear();
  offloadedBytes = 0;
}
