// The interpreter computes what PTX specifies, and finds what it leaves
// undefined.

#include "Ptx.h"
#include "Gpu.h"

#include <cstring>

#include <gtest/gtest.h>
#include <numeric>

using namespace doubles;
using Words = std::vector<uint32_t>;

constexpr size_t kWords = 256;

/// Runs `body` with `%t` the thread, `%g` a global array of words that count up
/// from 0, and `%gt` and `%st` the thread's own word there and in `tile`.
/// `%status` is a word of pinned memory. Returns the array.
static Words run(const std::string &body, unsigned threads = 64,
                 unsigned blocks = 1) {
  ptx::Module module = ptx::parse(R"(
.visible .entry probe(.param .u64 array, .param .u64 status) {
  .shared .align 16 .b8 tile[256];
  .shared .align 4 .b8 next[256];
  .local .align 8 .b8 depot[24];
  ld.param.b64 %g, [array];
  ld.param.b64 %status, [status];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %gt, %t, 4, %g;
  mad.wide.u32 %st, %t, 4, tile;
)" + body + "ret; }");
  auto held = lock();
  CUdeviceptr array = allocateDevice(4 * kWords, true);
  auto *data = reinterpret_cast<uint32_t *>(resolve(array, 4 * kWords));
  std::iota(data, data + kWords, 0);
  void *status = std::memset(allocatePinned(4), 0, 4);
  ptx::run(module.kernels.at("probe"), blocks, threads,
           {array, reinterpret_cast<uint64_t>(status)});
  Words words(data, data + kWords);
  release(array);
  release(reinterpret_cast<CUdeviceptr>(status));
  return words;
}

/// What `body` leaves in `%x`, for each thread of a warp.
static Words computeAll(const std::string &body) {
  Words words = run(body + "st.global.b32 [%gt], %x;", 32);
  words.resize(32);
  return words;
}

static uint32_t compute(const std::string &body) { return computeAll(body)[0]; }

template <typename Function>
static Words tabulate(int count, Function get) {
  Words words;
  for (int i = 0; i < count; ++i)
    words.push_back(get(i));
  return words;
}

#define EXPECT_FOUND(statement, message)                                       \
  EXPECT_EXIT(statement, testing::ExitedWithCode(kBreachStatus),               \
              "in kernel probe, " message)

TEST(Ptx, ComputesOnPairs) {
  // The pairs are (2, 1) and (-3, 0.5), from the high half.
  EXPECT_EQ(compute("add.rn.f16x2 %x, 0x40003c00, 0xc2003800;"), 0xbc003e00);
  EXPECT_EQ(compute("mul.rn.bf16x2 %x, 0x40003f80, 0xc0403f00;"), 0xc0c03f00);
  EXPECT_EQ(
      compute("fma.rn.relu.bf16x2 %x, 0x40003f80, 0xc0403f00, 0x3f803f80;"),
      0x00003fc0U);
  EXPECT_EQ(compute("max.f16x2 %x, 0x7fff3c00, 0xc2003800;"), 0xc2003c00);
  EXPECT_EQ(compute("max.NaN.bf16x2 %x, 0x7fc03f80, 0xc0403f00;"), 0x7fff3f80U);
  EXPECT_EQ(compute("add.s16x2 %x, 0x0001ffff, 0x00010002;"), 0x00020001U);
  EXPECT_EQ(compute("setp.lt.f16x2 %low|%high, 0xc2003c00, 0x40003800;"
                    "selp.b32 %a, 1, 0, %low; selp.b32 %b, 2, 0, %high;"
                    "or.b32 %x, %a, %b;"),
            2U);
}

TEST(Ptx, ConvertsAndRoundsOnce) {
  EXPECT_EQ(compute("cvt.rn.bf16x2.f32 %x, 0f3f818000, 0f3f808000;"),
            0x3f823f80U);
  EXPECT_EQ(compute("cvt.rn.f16x2.f32 %x, 0f40000000, 0fbf800000;"),
            0x4000bc00U);
  // The product is a tie, which an addend too small for a float breaks.
  EXPECT_EQ(compute("fma.rn.bf16 %x, 0x6918, 0x2d18, 0x471a;"), 0x56b5U);
  EXPECT_EQ(compute("add.rp.f32 %x, 0f3f800000, 0f00800000;"), 0x3f800001U);
  EXPECT_EQ(compute("cvt.rmi.s32.f32 %x, 0fbfc00000;"), 0xfffffffe);
  EXPECT_EQ(compute("cvt.sat.f32.f32 %x, 0f40000000;"), 0x3f800000U);
  EXPECT_EQ(compute("ex2.approx.ftz.f32 %x, 0f40400000;"), 0x41000000U);
}

TEST(Ptx, MovesBitsAndIndexes) {
  EXPECT_EQ(compute("prmt.b32 %x, 0x33228100, 0x77665544, 0x7094U;"),
            0x7700ff44U);
  EXPECT_EQ(compute("bfe.s32 %x, 0x00000a00, 8, 4;"), 0xfffffffa);
  EXPECT_EQ(compute("mov.b32 {%a, %b}, 0x11112222; mov.b32 %x, {%b, %a};"),
            0x22221111U);
  EXPECT_EQ(compute("mul.hi.u32 %x, -1, 16;"), 15U);
  EXPECT_EQ(compute("mul.wide.s32 %w, -1, 16; mov.b64 {_, %x}, %w;"),
            UINT32_MAX);
  EXPECT_EQ(compute("add.cc.u32 %a, -1, 1; addc.u32 %x, 2, 3;"), 6U);
}

TEST(Ptx, RefusesWhatItDoesNotSimulate) {
  EXPECT_FOUND(run("prmt.b32.f4e %x, 1, 2, 3;"), "`prmt.* is not simulated");
  EXPECT_FOUND(run("bar.warp.sync -1;"), "`bar.warp.sync -1` is not simulated");
}

TEST(Ptx, ShufflesInEveryMode) {
  EXPECT_EQ(computeAll("shfl.sync.bfly.b32 %x, %t, 5, 31, -1;"),
            tabulate(32, [](int t) { return t ^ 5; }));
  EXPECT_EQ(computeAll("shfl.sync.up.b32 %x, %t, 2, 0, -1;"),
            tabulate(32, [](int t) { return t < 2 ? t : t - 2; }));
  EXPECT_EQ(computeAll("shfl.sync.down.b32 %x|%p, %t, 3, 31, -1;"
                       "@!%p mov.b32 %x, 99;"),
            tabulate(32, [](int t) { return t < 29 ? t + 3 : 99; }));
  EXPECT_EQ(computeAll("shfl.sync.idx.b32 %x, %t, 1, 0x181f, -1;"),
            tabulate(32, [](int t) { return t / 8 * 8 + 1; }));
}

TEST(Ptx, JoinsLanesThatABranchHasParted) {
  // Each lane loops as often as its number. The odd ones then make a detour
  // that lies after the shuffle.
  EXPECT_EQ(computeAll(R"(
    mov.b32 %sum, 0; mov.b32 %i, %t;
    loop: setp.eq.b32 %p, %i, 0; @%p bra done;
    add.s32 %sum, %sum, %i; sub.s32 %i, %i, 1; bra.uni loop;
    done: and.b32 %odd, %t, 1; setp.ne.b32 %p, %odd, 0; @%p bra detour;
    meet: shfl.sync.bfly.b32 %x, %sum, 1, 31, -1; bra.uni end;
    detour: add.s32 %sum, %sum, 1000; bra.uni meet;
    end:)"),
            tabulate(32, [](int t) {
              int other = t ^ 1;
              return other * (other + 1) / 2 + other % 2 * 1000;
            }));
}

/// Rotates the tile by one word, three times.
static std::string rotate(const std::string &afterWrite,
                          const std::string &afterRead) {
  return R"(
    add.s32 %n, %t, 1; and.b32 %n, %n, 63; mad.wide.u32 %sn, %n, 4, tile;
    mov.b32 %x, %t; mov.b32 %i, 0;
    st.shared.b32 [%st], 0; bar.sync 0;
    loop: st.shared.b32 [%st], %x;)" +
         afterWrite + "ld.shared.b32 %x, [%sn];" + afterRead + R"(
    add.s32 %i, %i, 1; setp.lt.s32 %p, %i, 3; @%p bra loop;
    st.global.b32 [%gt], %x;)";
}

TEST(Ptx, SharesMemoryAcrossBarriers) {
  EXPECT_EQ(run(rotate("bar.sync 0;", "bar.sync 0;"), 64, 2),
            tabulate(kWords, [](int t) { return t < 64 ? (t + 3) % 64 : t; }));
}

TEST(Ptx, MovesVectors) {
  EXPECT_EQ(
      run(R"(
    mad.wide.u32 %from, %t, 16, %g; mad.wide.u32 %own, %t, 16, tile;
    setp.lt.u32 %p, %t, 16;
    @%p ld.global.nc.v4.b32 {%a, %b, %c, %d}, [%from];
    @%p st.shared.v4.b32 [%own], {%d, %c, %b, %a};
    bar.sync 0;
    @%p ld.shared.v2.b64 {%low, %high}, [%own];
    @%p st.global.v2.b64 [%from+256], {%low, %high};)"),
      tabulate(kWords, [](int i) { return i / 64 == 1 ? (i - 64) ^ 3 : i; }));
}

TEST(Ptx, FindsRacesInSharedMemory) {
  EXPECT_FOUND(run(rotate("", "bar.sync 0;")),
               "thread [0-9]+ of block 0 at `ld.shared.b32 %x, .%sn.` reads 4 "
               "bytes at offset [0-9]+ of tile, in a race with thread [0-9]+ "
               "at `st.shared.b32 .%st., %x`");
  EXPECT_FOUND(run(rotate("bar.sync 0;", "")),
               ".* at `st.shared.* writes .* in a race with .* at `ld.shared");
  EXPECT_FOUND(run("st.shared.b32 [tile], 1;", 32),
               "thread 1 .* writes .* in a race with thread 0 at `st.shared");
  // The writer is the first of the readers.
  EXPECT_FOUND(run("st.shared.b32 [%st], 0; bar.sync 0;"
                   "ld.shared.b32 %x, [tile]; setp.eq.b32 %p, %t, 0;"
                   "@%p st.shared.b32 [tile], 1;",
                   32),
               "thread 0 .* in a race with thread 1 at `ld.shared");
}

TEST(Ptx, FindsRacesToTheByte) {
  std::string bytes =
      "mad.wide.u32 %byte, %t, 1, tile; st.shared.b8 [%byte], %t;";
  EXPECT_EQ(compute(bytes + "bar.sync 0; ld.shared.b32 %x, [tile+4];"),
            0x07060504U);
  EXPECT_FOUND(compute(bytes + "ld.b32 %x, [tile];"),
               "thread 0 .* in a race with thread 1 at `st.shared.b8");
}

TEST(Ptx, FindsReadsOfUnwrittenSharedMemory) {
  EXPECT_FOUND(run("st.shared.b16 [%st], 0; ld.shared.b32 %x, [%st];", 32),
               "thread 0 .* of tile, which the block has not written");
  // Whichever block runs first marks the global word, and only it writes.
  EXPECT_FOUND(run("ld.global.b32 %x, [%gt]; setp.eq.b32 %p, %x, %t;"
                   "st.global.b32 [%gt], -1; @%p st.shared.b32 [%st], 0;"
                   "ld.shared.b32 %x, [%st];",
                   32, 2),
               ".* which the block has not written");
}

TEST(Ptx, FindsBarriersThatSomeThreadsMiss) {
  EXPECT_FOUND(run("setp.eq.b32 %p, %t, 40; @%p ret; bar.sync 0;"),
               "thread 0 of block 0 at `bar.sync 0` waits for thread 40, which "
               "is at `@%p ret`");
  EXPECT_FOUND(
      run("setp.lt.u32 %p, %t, 32; @%p bar.sync 0; @!%p bar.sync 0;"),
      "thread 0 .* waits for thread 32, which is at `@!%p bar.sync 0`");
}

TEST(Ptx, FindsShufflesThatSomeLanesMiss) {
  std::string half = "mov.b32 %x, 99; setp.lt.u32 %p, %t, 16;";
  EXPECT_EQ(computeAll(half + "@%p shfl.sync.bfly.b32 %x, %t, 1, 31, 0xffff;"),
            tabulate(32, [](int t) { return t < 16 ? t ^ 1 : 99; }));
  EXPECT_FOUND(run(half + "@%p shfl.sync.bfly.b32 %x, %t, 1, 31, -1;"),
               "thread 0 .* at `@%p shfl.* waits for thread 16, .* at `ret`");
  EXPECT_FOUND(
      run(half + "@%p shfl.sync.bfly.b32 %x, %t, 1, 31, -1; bar.sync 0;"),
      "thread 0 .* waits for thread 16, which is at `bar.sync 0`");
  EXPECT_FOUND(run("shfl.sync.bfly.b32 %x, %t, 1, 31, 0xffff;", 32),
               "thread 16 .* is not in its own mask");
}

TEST(Ptx, LetsAThreadLeaveAfterAFailedCheck) {
  auto leave = [](const std::string &status) {
    return run("setp.eq.b32 %p, %t, 40; @%p st.global.b32 [%status], " +
               status + "; @%p ret; st.global.b32 [%gt], 7; bar.sync 0;");
  };
  EXPECT_EQ(leave("3")[0], 7U);
  EXPECT_FOUND(leave("0"), ".* waits for thread 40");
}

TEST(Ptx, FindsAccessesOutOfBounds) {
  EXPECT_FOUND(run("st.global.b32 [%gt+772], 0;"),
               "thread 63 of block 0 at `st.global.b32 .%gt.772., 0` writes 4 "
               "bytes at offset 1024 of the allocation before, which has 1024");
  EXPECT_FOUND(run("ld.global.b32 %x, [%gt+-4];"), "thread 0 .* not in live");
  EXPECT_FOUND(run("st.shared.b32 [%st+4], 0;"),
               "thread 63 .* at offset 256 of tile, which has 256");
  EXPECT_FOUND(run("st.shared.b32 [next+-4], 0;"),
               ".* at offset -4 of next, which has 256");
  EXPECT_FOUND(run("cvta.local.u64 %l, depot; ld.b64 %x, [%l+24];"),
               ".* reads 8 bytes at offset 24 of depot, which has 24");
}

TEST(Ptx, KeepsLocalMemoryApart) {
  EXPECT_EQ(computeAll("st.local.b32 [depot+20], %t;"
                       "ld.local.b32 %x, [depot+20];"),
            tabulate(32, [](int t) { return t; }));
}

TEST(Ptx, FindsMisalignedAccesses) {
  EXPECT_FOUND(run("ld.global.b32 %x, [%g+2];"),
               ".* is misaligned: its address is 2 past a multiple of 4");
  EXPECT_FOUND(run("ld.global.v4.b32 {%a, %b, %c, %d}, [%gt];", 32),
               "thread 1 .* its address is 4 past a multiple of 16");
  // An array is aligned only as well as it is declared.
  EXPECT_FOUND(run("st.shared.v2.b32 [next], {%t, %t};"), ".* is misaligned");
}

TEST(Ptx, FindsCachedLoadsOfWhatTheLaunchWrites) {
  EXPECT_FOUND(run("ld.global.nc.b32 %x, [%gt]; st.global.b8 [%gt+3], %x;"),
               ".* at `st.global.* both writes and reads with ld.global.nc");
  EXPECT_FOUND(run("st.global.b32 [%gt], 0; ld.global.nc.b32 %x, [%gt];"),
               ".* at `ld.global.nc.* both writes and reads");
  EXPECT_EQ(run("ld.global.nc.b16 %x, [%gt]; st.global.b16 [%gt+2], %x;")[5],
            0x50005U);
}
