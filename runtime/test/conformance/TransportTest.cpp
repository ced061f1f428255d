// The messages of every driver, and how ranks coordinate with them.

#include "test/conformance/Conformance.h"

#include <thread>

using namespace baton;
using namespace baton::test;
using namespace std::chrono_literals;

/// The size at which the MPI transport is told to split messages.
constexpr size_t kChunkBytes = 65536;

BATON_CONFORMANCE_SUITE(Transports);
BATON_CONFORMANCE_SUITE(Coordination);
BATON_CONFORMANCE_SUITE(Aborts);

TEST_P(Transports, NumbersItsRanks) {
  onEachRank([](Endpoint &self) {
    if (!self.gpu || self.getTransport().getName() != "nccl")
      EXPECT_EQ(self.getTransport().getName(),
                launchedTransport ? "mpi" : "threads");
    EXPECT_EQ(self.getTransport().getSize(), kRanks);
    std::vector<std::string> all = {"0", "1", "2"};
    all.resize(self.rank == 0 ? kRanks : 0);
    EXPECT_EQ(self.collectives.gather(concat(self.rank)), all);
  });
}

TEST_P(Transports, MatchesInTheOrderOfPostingWhicheverEndIsFirst) {
  onEachRank([](Endpoint &self) {
    for (int first : {0, 1}) {
      std::vector<Transfer *> posted;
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

TEST_P(Transports, KeepsEdgesApart) {
  onEachRank([](Endpoint &self) {
    std::vector<std::pair<Transfer *, std::string>> expected;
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

TEST_P(Transports, KeepsChannelsApart) {
  onEachRank([](Endpoint &self) {
    if (self.rank == 0) {
      Transfer &program = self.send(1, "program");
      self.finish(self.send(1, "control", Channel::Control));
      self.finish(program);
    } else if (self.rank == 1) {
      EXPECT_EQ(self.finish(self.receive(0, 7, Channel::Control)), "control");
      EXPECT_EQ(self.finish(self.receive(0, 7)), "program");
    }
  });
}

TEST_P(Transports, CarriesEverySizeInBothDirectionsAtOnce) {
  onEachRank([](Endpoint &self) {
    if (self.rank > 1)
      return;
    int peer = 1 - self.rank;
    for (size_t bytes : {size_t{0}, size_t{1}, kChunkBytes - 1, kChunkBytes,
                         kChunkBytes + 1, 3 * kChunkBytes, size_t{0}}) {
      Transfer &sent = self.send(peer, makePattern(bytes, self.rank));
      Transfer &received = self.receive(peer, bytes);
      self.finish(sent);
      EXPECT_TRUE(self.finish(received) == makePattern(bytes, peer)) << bytes;
    }
  });
}

TEST_P(Transports, CompletesNoSendBeforeItsReceiveIsPosted) {
  onEachRank([](Endpoint &self) {
    for (const std::string text : {"", "small"}) {
      Transfer *sent = self.rank == 0 ? &self.send(1, text) : nullptr;
      EXPECT_FALSE(sent && self.wait(*sent, kMoment));
      self.meet();
      if (self.rank < 2)
        EXPECT_EQ(self.finish(sent ? *sent : self.receive(0, text.size())),
                  text);
    }
  });
}

TEST_P(Transports, CanWaitAgainAfterATimeoutOrCompletion) {
  onEachRank([](Endpoint &self) {
    Transfer *message = self.rank == 1 ? &self.receive(0, 4) : nullptr;
    Clock::time_point deadline = Clock::now() + kMoment;
    if (message) {
      EXPECT_FALSE(self.getTransport().wait(*message, deadline));
      EXPECT_GE(Clock::now(), deadline);
    }
    self.meet();
    if (self.rank == 0)
      self.finish(self.send(1, "late"));
    if (message) {
      EXPECT_EQ(self.finish(*message), "late");
      EXPECT_GE(message->completedAt, deadline);
      EXPECT_TRUE(self.getTransport().wait(*message, deadline));
    }
  });
}

TEST_P(Transports, ReportsAnotherSizeAndGoesOn) {
  onEachRank([](Endpoint &self) {
    if (self.getTransport().getName() == "nccl")
      GTEST_SKIP() << "after a mismatch, NCCL's edge can only be aborted";
    for (auto [sent, expected] :
         {std::pair(100, 40), {40, 100}, {0, 1}, {1, 0}}) {
      if (self.rank == 0) {
        EXPECT_TRUE(self.wait(self.send(1, std::string(sent, 'x'))));
        self.finish(self.send(1, "next"));
      } else if (self.rank == 1) {
        Transfer &message = self.receive(0, expected);
        EXPECT_TRUE(self.wait(message));
        EXPECT_FALSE(message.matched) << sent << " for " << expected;
        EXPECT_EQ(self.finish(self.receive(0, 4)), "next");
      }
    }
  });
}

TEST_P(Transports, ProgressesWhileBothRanksCompute) {
  onEachRank([](Endpoint &self) {
    // Long enough for an idle progress thread to go to sleep.
    std::this_thread::sleep_for(100ms);
    if (self.rank > 1)
      return;
    std::string pattern = makePattern(16 * kChunkBytes, 0);
    Transfer &message = self.rank == 0 ? self.send(1, pattern)
                                       : self.receive(0, pattern.size());
    Clock::time_point deadline = Clock::now() + kPatience;
    while (!message.complete && Clock::now() < deadline)
      // A GPU's transfer runs by itself, but only a poll sees that it has
      // ended.
      self.gpu ? self.getTransport().poll() : std::this_thread::yield();
    EXPECT_TRUE(message.complete);
    EXPECT_TRUE(self.finish(message) == pattern);
  });
}

TEST_P(Coordination, GatherAndBroadcastTextOfAnyLength) {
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

TEST_P(Coordination, EveryRankLearnsTheFirstFailureAndAllGoOn) {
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
  self.getTransport().abort();
}

TEST_P(Aborts, EndsTheRunOnEveryRank) {
  onEachRank([](Endpoint &self) {
    if (self.rank != 1)
      return expectAbort(self, 1);
    Transfer &unanswered = self.receive(0, 1);
    EXPECT_FALSE(self.wait(unanswered, kMoment));
    self.getTransport().abort();
    EXPECT_THROW(self.wait(unanswered), PeerFailed);
    EXPECT_THROW(self.send(0, "x"), PeerFailed);
    EXPECT_THROW(self.receive(0, 1), PeerFailed);
  });
}

TEST_P(Aborts, FollowsAMismatchInALaterChunk) {
  onEachRank([](Endpoint &self) {
    if (self.rank == 0)
      self.send(1, makePattern(2 * kChunkBytes, 0));
    if (self.rank != 1)
      return expectAbort(self, 1);
    Transfer &message = self.receive(0, 3 * kChunkBytes);
    EXPECT_TRUE(self.wait(message));
    EXPECT_FALSE(message.matched);
    self.getTransport().abort();
  });
}

TEST_P(Aborts, FollowsACollectiveTimeout) {
  onEachRank([](Endpoint &self) {
    if (self.rank != 0)
      return expectAbort(self, 0);
    EXPECT_EQ(
        getError([&] { Collectives(self.getTransport(), kMoment).gather(""); },
                 Status::RunFailure),
        "rank 0 has waited 0.03 s for rank 1 between runs; if it is only "
        "slow, raise --timeout");
  });
}
