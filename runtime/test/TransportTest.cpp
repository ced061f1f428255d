// The conformance suite of transports, and the collectives built on them.
//
// Each test is what one rank does. The ranks are threads, or under mpirun the
// processes that it started.

#include "core/Collectives.h"
#include "core/Plugins.h"
#include "host/ThreadTransport.h"
#include "test/Support.h"

#include <deque>
#include <thread>

using namespace baton;
using namespace baton::test;
using namespace std::chrono_literals;

constexpr int kRanks = 3;
/// The size at which the MPI transport is told to split messages.
constexpr size_t kChunkBytes = 65536;
/// Only a failing test waits this long.
constexpr auto kPatience = 60s;
/// How long to wait for what must not happen.
constexpr auto kMoment = 30ms;

static Transport *launchedTransport = nullptr;

namespace {
struct Message : Transfer {
  std::string text;
};

/// One rank's view of a test. It keeps its messages alive to the end.
class Endpoint {
public:
  explicit Endpoint(Transport &transport)
      : transport(transport), rank(transport.getRank()),
        collectives(transport, kPatience) {}

  Message &send(int peer, std::string text,
                Channel channel = Channel::Program) {
    transport.send(prepare(peer, std::move(text), channel));
    return messages.back();
  }
  Message &receive(int peer, size_t bytes, Channel channel = Channel::Program) {
    transport.receive(prepare(peer, std::string(bytes, '.'), channel));
    return messages.back();
  }
  bool wait(Message &message, Clock::duration patience = kPatience) {
    return transport.wait(message, Clock::now() + patience);
  }
  /// The text of a message that must complete, and match.
  std::string finish(Message &message) {
    EXPECT_TRUE(wait(message) && message.matched) << "on rank " << rank;
    return message.text;
  }
  void meet() {
    collectives.together([] {});
  }

  Transport &transport;
  int rank;
  Collectives collectives;

private:
  Message &prepare(int peer, std::string text, Channel channel) {
    Message &message = messages.emplace_back();
    message.text = std::move(text);
    message.peer = peer;
    message.channel = channel;
    message.bytes = message.text.size();
    if (message.bytes > 0)
      message.data = reinterpret_cast<std::byte *>(message.text.data());
    return message;
  }

  std::deque<Message> messages;
};
} // namespace

static void onEachRank(const std::function<void(Endpoint &)> &body) {
  auto run = [&](Transport &transport) {
    Endpoint self(transport);
    EXPECT_NO_THROW(body(self)) << "on rank " << self.rank;
  };
  if (launchedTransport)
    return run(*launchedTransport);
  auto transports = makeThreadTransports(kRanks);
  std::vector<std::jthread> threads;
  threads.reserve(kRanks);
  for (const std::unique_ptr<Transport> &transport : transports)
    threads.emplace_back(run, std::ref(*transport));
}

/// Bytes in which a piece that is lost, repeated or misplaced shows.
static std::string makePattern(size_t bytes, unsigned seed) {
  std::minstd_rand random(seed + 1);
  std::string text(bytes, 0);
  for (char &byte : text)
    byte = static_cast<char>(random());
  return text;
}

TEST(Transport, NumbersItsRanks) {
  onEachRank([](Endpoint &self) {
    EXPECT_EQ(self.transport.getName(), launchedTransport ? "mpi" : "threads");
    EXPECT_EQ(self.transport.getSize(), kRanks);
    std::vector<std::string> all = {"0", "1", "2"};
    all.resize(self.rank == 0 ? kRanks : 0);
    EXPECT_EQ(self.collectives.gather(concat(self.rank)), all);
  });
}

TEST(Transport, MatchesInTheOrderOfPostingWhicheverEndIsFirst) {
  onEachRank([](Endpoint &self) {
    for (int first : {0, 1}) {
      std::vector<Message *> posted;
      for (int turn : {first, 1 - first}) {
        for (int i = 10; i < 60 && self.rank == turn; ++i)
          posted.push_back(turn == 0 ? &self.send(1, concat(i))
                                     : &self.receive(0, 2));
        self.meet();
      }
      for (size_t i = posted.size(); i-- > 0;)
        EXPECT_EQ(self.finish(*posted[i]), concat(10 + i));
    }
  });
}

TEST(Transport, KeepsEdgesApart) {
  onEachRank([](Endpoint &self) {
    std::vector<std::pair<Message *, std::string>> expected;
    // This includes a rank's edge to itself.
    for (int peer = 0; peer < kRanks; ++peer) {
      std::string text = concat(self.rank, '>', peer);
      expected.emplace_back(&self.send(peer, text), text);
    }
    for (int peer = kRanks; peer-- > 0;)
      expected.emplace_back(&self.receive(peer, 3),
                            concat(peer, '>', self.rank));
    for (auto &[message, text] : expected)
      EXPECT_EQ(self.finish(*message), text);
  });
}

TEST(Transport, KeepsChannelsApart) {
  onEachRank([](Endpoint &self) {
    if (self.rank == 0) {
      Message &program = self.send(1, "program");
      self.finish(self.send(1, "control", Channel::Control));
      self.finish(program);
    } else if (self.rank == 1) {
      EXPECT_EQ(self.finish(self.receive(0, 7, Channel::Control)), "control");
      EXPECT_EQ(self.finish(self.receive(0, 7)), "program");
    }
  });
}

TEST(Transport, CarriesEverySizeInBothDirectionsAtOnce) {
  onEachRank([](Endpoint &self) {
    if (self.rank > 1)
      return;
    int peer = 1 - self.rank;
    for (size_t bytes : {size_t{0}, size_t{1}, kChunkBytes - 1, kChunkBytes,
                         kChunkBytes + 1, 3 * kChunkBytes, size_t{0}}) {
      Message &sent = self.send(peer, makePattern(bytes, self.rank));
      Message &received = self.receive(peer, bytes);
      self.finish(sent);
      EXPECT_TRUE(self.finish(received) == makePattern(bytes, peer)) << bytes;
    }
  });
}

TEST(Transport, CompletesNoSendBeforeItsReceiveIsPosted) {
  onEachRank([](Endpoint &self) {
    for (const std::string text : {"", "small"}) {
      Message *sent = self.rank == 0 ? &self.send(1, text) : nullptr;
      EXPECT_FALSE(sent && self.wait(*sent, kMoment));
      self.meet();
      if (self.rank < 2)
        EXPECT_EQ(self.finish(sent ? *sent : self.receive(0, text.size())),
                  text);
    }
  });
}

TEST(Transport, CanWaitAgainAfterATimeoutOrCompletion) {
  onEachRank([](Endpoint &self) {
    Message *message = self.rank == 1 ? &self.receive(0, 4) : nullptr;
    Clock::time_point deadline = Clock::now() + kMoment;
    if (message) {
      EXPECT_FALSE(self.transport.wait(*message, deadline));
      EXPECT_GE(Clock::now(), deadline);
    }
    self.meet();
    if (self.rank == 0)
      self.finish(self.send(1, "late"));
    if (message) {
      EXPECT_EQ(self.finish(*message), "late");
      EXPECT_GE(message->completedAt, deadline);
      EXPECT_TRUE(self.transport.wait(*message, deadline));
    }
  });
}

TEST(Transport, ReportsAnotherSizeAndGoesOn) {
  onEachRank([](Endpoint &self) {
    for (auto [sent, expected] :
         {std::pair(100, 40), {40, 100}, {0, 1}, {1, 0}}) {
      if (self.rank == 0) {
        EXPECT_TRUE(self.wait(self.send(1, std::string(sent, 'x'))));
        self.finish(self.send(1, "next"));
      } else if (self.rank == 1) {
        Message &message = self.receive(0, expected);
        EXPECT_TRUE(self.wait(message));
        EXPECT_FALSE(message.matched) << sent << " for " << expected;
        EXPECT_EQ(self.finish(self.receive(0, 4)), "next");
      }
    }
  });
}

TEST(Transport, ProgressesWhileBothRanksCompute) {
  onEachRank([](Endpoint &self) {
    // Long enough for an idle progress thread to go to sleep.
    std::this_thread::sleep_for(100ms);
    if (self.rank > 1)
      return;
    std::string pattern = makePattern(16 * kChunkBytes, 0);
    Message &message = self.rank == 0 ? self.send(1, pattern)
                                      : self.receive(0, pattern.size());
    Clock::time_point deadline = Clock::now() + kPatience;
    while (!message.complete && Clock::now() < deadline)
      std::this_thread::yield();
    EXPECT_TRUE(message.complete);
    EXPECT_TRUE(self.finish(message) == pattern);
  });
}

TEST(Collectives, GatherAndBroadcastTextOfAnyLength) {
  onEachRank([](Endpoint &self) {
    std::vector<std::string> texts = {makePattern(2 * kChunkBytes, 0), "",
                                      std::string("a\0b", 3)};
    std::string own = texts[self.rank];
    EXPECT_TRUE(self.collectives.broadcast(own) == texts[0]);
    EXPECT_EQ(self.collectives.broadcast(self.rank == 0 ? "" : "unused"), "");
    texts.resize(self.rank == 0 ? kRanks : 0);
    EXPECT_TRUE(self.collectives.gather(own) == texts);
  });
}

TEST(Collectives, EveryRankLearnsTheFirstFailureAndAllGoOn) {
  onEachRank([](Endpoint &self) {
    for (int first = 0; first < kRanks; ++first) {
      auto step = [&] {
        if (self.rank >= first)
          throw Error(self.rank == first ? Status::InvalidInput
                                         : Status::RunFailure,
                      "rank ", self.rank, " fails");
      };
      EXPECT_EQ(getError([&] { self.collectives.together(step); }),
                concat("rank ", first, " fails"));
    }
    int steps = 0;
    self.collectives.together([&] { ++steps; });
    EXPECT_EQ(steps, 1);
  });
}

// Under mpirun the other ranks' waits end with their processes, and the
// launcher's status shows it. List each of these tests in CMakeLists.txt.

static void expectAbort(Endpoint &self, int peer) {
  EXPECT_THROW(self.wait(self.receive(peer, 1)), PeerFailed);
}

TEST(Abort, EndsTheRunOnEveryRank) {
  onEachRank([](Endpoint &self) {
    if (self.rank != 1)
      return expectAbort(self, 1);
    Message &unanswered = self.receive(0, 1);
    EXPECT_FALSE(self.wait(unanswered, kMoment));
    self.transport.abort();
    EXPECT_THROW(self.wait(unanswered), PeerFailed);
    EXPECT_THROW(self.send(0, "x"), PeerFailed);
    EXPECT_THROW(self.receive(0, 1), PeerFailed);
  });
}

TEST(Abort, FollowsAMismatchInALaterChunk) {
  onEachRank([](Endpoint &self) {
    if (self.rank == 0)
      self.send(1, makePattern(2 * kChunkBytes, 0));
    if (self.rank != 1)
      return expectAbort(self, 1);
    Message &message = self.receive(0, 3 * kChunkBytes);
    EXPECT_TRUE(self.wait(message));
    EXPECT_FALSE(message.matched);
    self.transport.abort();
  });
}

TEST(Abort, FollowsACollectiveTimeout) {
  onEachRank([](Endpoint &self) {
    if (self.rank != 0)
      return expectAbort(self, 0);
    EXPECT_EQ(getError([&] { Collectives(self.transport, kMoment).gather(""); },
                       Status::RunFailure),
              "rank 0 has waited 0.03 s for rank 1 between runs; if it is only "
              "slow, raise --timeout");
  });
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  if (!isLaunchedByMpi())
    return RUN_ALL_TESTS();
  std::unique_ptr<Transport> transport =
      loadMpiTransport(BATON_PLUGIN_DIRECTORY);
  launchedTransport = transport.get();
  // An aborted transport would put its own status in place of this one.
  if (RUN_ALL_TESTS() != 0)
    std::_Exit(1);
}
