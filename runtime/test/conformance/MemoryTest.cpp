// The memory of every device, and the copies to and from it.

#include "test/conformance/Conformance.h"

using namespace baton;
using namespace baton::test;

BATON_CONFORMANCE_SUITE(Memories);

TEST_P(Memories, AreAlignedAndKeepWhatIsWritten) {
  onEachRank([](Endpoint &self) {
    if (self.rank > 0)
      return;
    std::vector<std::pair<std::byte *, std::string>> blocks;
    // The last is copied in several pieces.
    for (size_t bytes : {1, 63, 4097, (9 << 20) + 1}) {
      std::byte *data = self.getMemory().allocate(bytes);
      ASSERT_NE(data, nullptr);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 64, 0U);
      self.write(data,
                 blocks.emplace_back(data, makePattern(bytes, bytes)).second);
    }
    for (const auto &[data, pattern] : blocks) {
      EXPECT_TRUE(self.read(data, pattern.size()) == pattern) << pattern.size();
      self.getMemory().deallocate(data);
    }
  });
}

TEST_P(Memories, TakeCopiesInOrder) {
  onEachRank([](Endpoint &self) {
    std::string expected = makePattern(5000, 0);
    std::byte *data = self.place(expected);
    for (size_t offset = 1; offset < 4000; offset += 97) {
      std::string piece = makePattern(1000, offset);
      self.write(data + offset, piece);
      expected.replace(offset, piece.size(), piece);
    }
    EXPECT_TRUE(self.read(data, expected.size()) == expected);
  });
}
