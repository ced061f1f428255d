// Runs every rank as a thread of this process.

#include "host/RankThreads.h"
#include "core/Error.h"

#include <mutex>
#include <thread>
#include <vector>

using namespace baton;

void baton::runRankThreads(
    std::span<const std::unique_ptr<Transport>> transports,
    const std::function<void(Transport &)> &body,
    const std::function<void(const std::exception &)> &onFailure) {
  std::mutex mutex;
  std::exception_ptr cause;
  auto runGuarded = [&](Transport &transport,
                        const std::function<void()> &step) {
    try {
      step();
    } catch (const PeerFailed &) {
      return;
    } catch (const std::exception &error) {
      transport.abort();
      std::scoped_lock lock(mutex);
      if (cause)
        return;
      cause = std::current_exception();
      if (onFailure)
        onFailure(error);
    }
  };
  {
    std::vector<std::jthread> threads;
    runGuarded(*transports[0], [&] {
      for (size_t rank = 1; rank < transports.size(); ++rank)
        threads.emplace_back([&, &transport = *transports[rank]] {
          runGuarded(transport, [&] { body(transport); });
        });
      body(*transports[0]);
    });
  }
  if (cause)
    std::rethrow_exception(cause);
}
