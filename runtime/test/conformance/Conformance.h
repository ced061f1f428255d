// The suite that every driver passes.
//
// Each test is what one rank does, and runs once for each device. The ranks are
// threads, or under mpirun the processes that it started. A driver that is
// absent is skipped, and one that is broken fails.

#ifndef BATON_RUNTIME_TEST_CONFORMANCE_CONFORMANCE_H
#define BATON_RUNTIME_TEST_CONFORMANCE_CONFORMANCE_H

#include "drivers/host/HostDevice.h"
#include "hal/Accelerator.h"
#include "hal/Collectives.h"
#include "test/Support.h"

#include <deque>

namespace baton::test {

constexpr int kRanks = 3;
/// Only a failing test waits this long.
constexpr std::chrono::seconds kPatience{60};
/// How long to wait for what must not happen.
constexpr std::chrono::milliseconds kMoment{30};

/// One rank's device and its connection to the others.
class Endpoint {
public:
  Endpoint(Transport &host, bool usesGpu);
  Endpoint(const Endpoint &) = delete;
  Endpoint &operator=(const Endpoint &) = delete;
  ~Endpoint();
  /// All ranks of a process do this before any ends.
  void disconnect();

  Transport &getTransport() { return links ? *links : host; }
  Group &getGroup() { return gpu ? gpu->getGroup() : *hostGroup; }
  Allocator &getMemory() { return gpu ? gpu->getMemory() : cpu; }

  void setPhase(Accelerator::Phase phase) const {
    if (gpu)
      gpu->setPhase(phase);
  }

  /// A copy of `bytes` on the device, which lasts to the end of the test.
  std::byte *place(std::string_view bytes);
  void write(std::byte *data, std::string_view bytes);
  std::string read(const std::byte *data, size_t bytes);

  Transfer &send(int peer, std::string_view text,
                 Channel channel = Channel::Program);
  Transfer &receive(int peer, size_t bytes, Channel channel = Channel::Program);
  bool wait(Transfer &message, Clock::duration patience = kPatience);
  /// The text of a message that must complete, and match.
  std::string finish(Transfer &message);
  void meet();

  int rank;
  Collectives collectives;
  /// Null on the host.
  std::unique_ptr<Accelerator> gpu;

private:
  Transfer &prepare(int peer, std::string_view text, Channel channel);

  Transport &host;
  HostDevice cpu{1};
  std::unique_ptr<Group> hostGroup;
  std::unique_ptr<Transport> links;
  /// Taken at the start, since allocating can wait behind a peer's transfer.
  std::byte *arena = nullptr;
  size_t arenaUsed = 0;
  std::deque<Transfer> messages;
  std::deque<std::string> controlTexts;
};

/// Its parameter names the device.
class Conformance : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override;
  static void onEachRank(const std::function<void(Endpoint &)> &body);
};

/// Null unless mpirun started the tests.
extern Transport *launchedTransport;

/// Bytes in which a piece that is lost, repeated or misplaced shows.
std::string makePattern(size_t bytes, unsigned seed);

} // namespace baton::test

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define BATON_CONFORMANCE_SUITE(Name)                                          \
  using Name = baton::test::Conformance;                                       \
  INSTANTIATE_TEST_SUITE_P(, Name, testing::Values("host", "cuda"),            \
                           [](const auto &test) { return test.param; })
// NOLINTEND(bugprone-macro-parentheses)

#endif // BATON_RUNTIME_TEST_CONFORMANCE_CONFORMANCE_H
