// Runs every rank as a thread of this process.

#ifndef BATON_RUNTIME_HOST_RANKTHREADS_H
#define BATON_RUNTIME_HOST_RANKTHREADS_H

#include "core/Transport.h"

#include <functional>
#include <memory>
#include <span>

namespace baton {

/// Calls `body` for each rank, the first on this thread. A failure aborts the
/// transports. The first is given to `onFailure` at once, and thrown at the
/// end.
void runRankThreads(
    std::span<const std::unique_ptr<Transport>> transports,
    const std::function<void(Transport &)> &body,
    const std::function<void(const std::exception &)> &onFailure = nullptr);

} // namespace baton

#endif // BATON_RUNTIME_HOST_RANKTHREADS_H
