// The public ring, and the fibers under it.

#include "baton/runtime/Runtime.h"
#include "exec/Ring.h"

#include <gtest/gtest.h>

namespace api = baton::runtime;

static BatonRingOptions withMembers(size_t members) {
  BatonRingOptions options{};
  options.members = members;
  return options;
}

TEST(Chain, MembersTakeTurnsAndLeaveWhenTheyEnd) {
  api::Ring ring(withMembers(3));
  for (int run = 0; run < 2; ++run) {
    std::string order;
    ring.run([&](size_t member) {
      for (size_t turn = 0; turn <= (member + 2) % 3; ++turn) {
        order += std::to_string(batonGetMember());
        api::yield();
      }
    });
    EXPECT_EQ(order, "012020");
  }
}

TEST(Chain, OtherSchedulesAndYieldsOutsideDoNothing) {
  api::yield();
  EXPECT_EQ(batonGetMember(), -1);
  BatonRingOptions options = withMembers(2);
  options.schedule = "moe";
  std::string order;
  api::Ring(options).run([&](size_t member) {
    for (const char *schedule : {"default", "moe", "other"}) {
      order += std::to_string(member);
      api::yield(schedule);
    }
  });
  EXPECT_EQ(order, "001101");
}

TEST(Chain, EachMemberResumesWithItsStreamAndContext) {
  std::array<int, 4> tokens{};
  std::array<void *, 2> streams = {&tokens[0], &tokens[1]};
  void *framework = &tokens[2];
  BatonRingOptions options = withMembers(2);
  options.streamKind = BATON_STREAMS_GIVEN;
  options.streams = streams.data();
  options.user = static_cast<void *>(&framework);
  options.getStream = [](void *user) { return *static_cast<void **>(user); };
  options.setStream = [](void *user, void *stream) {
    *static_cast<void **>(user) = stream;
  };
  BatonRing ring = nullptr;
  api::check(batonRingCreate(&options, &ring));
  BatonError error = batonRingRun(
      ring,
      [](size_t member, void *context) {
        EXPECT_EQ(batonGetStream(), context);
        batonSetStream(static_cast<int *>(context) + 2);
        batonYield(nullptr);
        EXPECT_EQ(batonGetMemberContext(), context);
        EXPECT_EQ(batonGetStream(), static_cast<int *>(context) + 2);
        return member == 1 ? batonErrorCreate("no luck") : nullptr;
      },
      streams.data(), 2);
  EXPECT_STREQ(batonErrorGetMessage(error), "member 1: no luck");
  EXPECT_EQ(framework, &tokens[2]);
  batonErrorDestroy(error);
  batonRingDestroy(ring);
}

TEST(Chain, AnExceptionReachesTheCallerAndTheOthersFinish) {
  int turns = 0;
  api::Ring ring(withMembers(2));
  auto body = [&](size_t member) {
    for (int turn = 0; turn < 3; ++turn, ++turns) {
      api::yield();
      if (member == 0)
        throw std::out_of_range("first");
    }
  };
  EXPECT_THROW(ring.run(body), std::out_of_range);
  EXPECT_EQ(turns, 3);
}

TEST(Chain, MembersMayYieldWhileTheyHandleExceptions) {
  api::Ring(withMembers(3)).run([](size_t member) {
    try {
      try {
        throw std::runtime_error(std::to_string(member));
      } catch (...) {
        api::yield();
        throw;
      }
    } catch (const std::runtime_error &error) {
      EXPECT_EQ(error.what(), std::to_string(member));
    }
  });
}

TEST(Chain, RingsNestButOneDoesNotRunTwice) {
  api::Ring outer(withMembers(2));
  std::string order;
  outer.run([&](size_t member) {
    EXPECT_THROW(outer.run([](size_t) {}), api::Failure);
    api::Ring(withMembers(2)).run([&](size_t inner) {
      api::yield();
      order += std::to_string(2 * member + inner);
    });
    EXPECT_EQ(batonGetMember(), static_cast<ptrdiff_t>(member));
  });
  EXPECT_EQ(order, "0123");
  EXPECT_THROW(api::Ring{withMembers(0)}, api::Failure);
  EXPECT_THROW(outer.run([](size_t) {}, 3), api::Failure);
}

TEST(Chain, RegroupingRestoresTheOrder) {
  baton::Ring ring;
  std::string order;
  ring.run(4, [&](size_t member) {
    for (size_t turn = member; turn < 4; ++turn)
      ring.yield();
    if (member == 2)
      return;
    ring.regroup();
    order += std::to_string(member);
  });
  EXPECT_EQ(order, "013");
}
