// Keeps the books of a KV cache's pages. The ranks hold what is in them.

#ifndef BATON_RUNTIME_GENERATE_PAGECACHE_H
#define BATON_RUNTIME_GENERATE_PAGECACHE_H

#include "common/Manifest.h"

#include <list>
#include <map>

namespace baton {

/// There is a pool of pages for each window that some layers have. A sequence
/// is admitted only with a promise of all that it may need, so none is ever
/// evicted. Every rank takes the steps in order, so a page may be shared, or
/// given to another, as soon as the step that uses it has been planned.
class PageCache {
  /// The tokens of a whole page, and of all those before it.
  struct Prefix;

public:
  static constexpr int64_t kSlots = 16;
  static constexpr int32_t kNoPage = -1;

  /// What one sequence has.
  struct Holding {
    /// For each pool, the pages in the order of their positions. Those that a
    /// window has left behind are kNoPage.
    std::vector<std::vector<int32_t>> pages;
    /// The most pages that a table of it will have.
    int64_t total = 0;
    /// That of its last whole page, and how many are whole.
    Prefix *prefix = nullptr;
    int64_t wholePages = 0;
  };

  explicit PageCache(const Manifest::Decoder &decoder);

  /// Whether a sequence with so many positions would fit if it were alone.
  bool canEverHold(int64_t positions) const;
  /// Gives how many of the `prompt`'s tokens are there already, which is never
  /// all. Gives nothing if the sequence has to wait.
  std::optional<int64_t>
  admit(Holding &holding, std::span<const int32_t> prompt, int64_t positions);
  /// Makes room for these first tokens of the sequence, which a step will
  /// store.
  void extend(Holding &holding, std::span<const int32_t> tokens);
  /// Frees what no token from `position` on can see. The step has been planned.
  void slide(Holding &holding, int64_t position);
  void release(Holding &holding);
  /// Offers none of its prefixes' pages to later sequences.
  void withdraw(const Holding &holding);

  /// These count the pages of all pools.
  int64_t countUsed() const;
  int64_t countAll() const;

private:
  using Key = std::pair<Prefix *, std::array<int32_t, kSlots>>;
  struct Prefix {
    const Key *key = nullptr;
    /// The longer prefixes, pages and sequences that refer to it.
    int64_t users = 0;
    /// For each pool.
    std::vector<int32_t> pages;
  };
  struct Page {
    int64_t holders = 0;
    Prefix *prefix = nullptr;
    /// Its place among the idle, while it has no holder.
    std::list<int32_t>::iterator place;
  };
  struct Pool {
    int64_t window, capacity;
    int64_t used = 0;
    /// Without a window, the pages that sequences have yet to take. With one,
    /// the most that they may hold at a time.
    int64_t promised = 0;
    /// Those that have ever been used. The others take no memory on the host.
    std::vector<Page> pages{};
    /// Those without a prefix come first, and then the longest unused.
    std::list<int32_t> idle{};
  };

  static Key makeKey(Prefix *parent, std::span<const int32_t> tokens,
                     int64_t page);
  static int64_t getFirstSeen(const Pool &pool, int64_t position);
  int64_t countNeeded(const Pool &pool, int64_t total) const;
  std::vector<Prefix *> match(std::span<const int32_t> prompt);
  void publish(Holding &holding, std::span<const int32_t> tokens);
  int32_t take(size_t pool);
  static void hold(Pool &pool, int32_t page);
  static void drop(Pool &pool, int32_t &page);
  void unuse(Prefix *prefix);

  int64_t stepTokens;
  /// Until a pool has used so many pages, it keeps every prefix.
  int64_t keptPages;
  std::vector<Pool> pools;
  std::map<Key, Prefix> prefixes;
};

} // namespace baton

#endif // BATON_RUNTIME_GENERATE_PAGECACHE_H
