// Keeps the books of a KV cache's pages. The ranks hold what is in them.

#include "generate/PageCache.h"

#include <algorithm>
#include <utility>

using namespace baton;

static int64_t countPages(int64_t positions) {
  return (positions + PageCache::kSlots - 1) / PageCache::kSlots;
}

PageCache::PageCache(const Manifest::Decoder &decoder)
    : stepTokens(decoder.stepTokens), keptPages(countPages(decoder.maxLength)) {
  for (size_t i = 0; i < decoder.windows.size(); ++i)
    pools.push_back({decoder.windows[i], decoder.pages[i]});
}

PageCache::Key PageCache::makeKey(Prefix *parent,
                                  std::span<const int32_t> tokens,
                                  int64_t page) {
  Key key{parent, {}};
  std::copy_n(tokens.begin() + page * kSlots, kSlots, key.second.begin());
  return key;
}

int64_t PageCache::getFirstSeen(const Pool &pool, int64_t position) {
  return pool.window == 0
             ? 0
             : std::max<int64_t>(position + 1 - pool.window, 0) / kSlots;
}

int64_t PageCache::countNeeded(const Pool &pool, int64_t total) const {
  return pool.window == 0
             ? total
             : std::min(total, countPages(pool.window + stepTokens) + 1);
}

bool PageCache::canEverHold(int64_t positions) const {
  return std::ranges::all_of(pools, [&](const Pool &pool) {
    return countNeeded(pool, countPages(positions)) <= pool.capacity;
  });
}

/// The longest run of prefixes, from the first, after which every pool still
/// has the pages that the next token sees.
std::vector<PageCache::Prefix *>
PageCache::match(std::span<const int32_t> prompt) {
  std::vector<Prefix *> found;
  std::vector<int64_t> lastMissing(pools.size(), -1);
  size_t usable = 0;
  for (int64_t page = 0; (page + 1) * kSlots < std::ssize(prompt); ++page) {
    auto next = prefixes.find(
        makeKey(found.empty() ? nullptr : found.back(), prompt, page));
    if (next == prefixes.end())
      break;
    found.push_back(&next->second);
    bool isUsable = true;
    for (size_t i = 0; i < pools.size(); ++i) {
      if (found.back()->pages[i] == kNoPage)
        lastMissing[i] = page;
      isUsable &= lastMissing[i] < getFirstSeen(pools[i], (page + 1) * kSlots);
    }
    usable = isUsable ? found.size() : usable;
  }
  found.resize(usable);
  return found;
}

std::optional<int64_t> PageCache::admit(Holding &holding,
                                        std::span<const int32_t> prompt,
                                        int64_t positions) {
  std::vector<Prefix *> shared = match(prompt);
  int64_t total = countPages(positions), known = std::ssize(shared);
  for (size_t i = 0; i < pools.size(); ++i) {
    const Pool &pool = pools[i];
    int64_t needed = pool.promised + countNeeded(pool, total);
    if (pool.window == 0)
      needed += pool.used - std::ranges::count_if(shared, [&](Prefix *prefix) {
                  return pool.pages[prefix->pages[i]].holders > 0;
                });
    if (needed > pool.capacity)
      return std::nullopt;
  }
  holding = {{pools.size(), std::vector<int32_t>(known, kNoPage)},
             total,
             known > 0 ? shared.back() : nullptr,
             known};
  if (holding.prefix)
    ++holding.prefix->users;
  for (size_t i = 0; i < pools.size(); ++i) {
    Pool &pool = pools[i];
    pool.promised += countNeeded(pool, total) - (pool.window == 0 ? known : 0);
    for (int64_t page = getFirstSeen(pool, known * kSlots); page < known;
         ++page)
      hold(pool, holding.pages[i][page] = shared[page]->pages[i]);
  }
  return known * kSlots;
}

void PageCache::hold(Pool &pool, int32_t page) {
  if (pool.pages[page].holders++ > 0)
    return;
  pool.idle.erase(pool.pages[page].place);
  ++pool.used;
}

void PageCache::drop(Pool &pool, int32_t &page) {
  int32_t number = std::exchange(page, kNoPage);
  if (number == kNoPage || --pool.pages[number].holders > 0)
    return;
  Page &dropped = pool.pages[number];
  dropped.place = pool.idle.insert(
      dropped.prefix ? pool.idle.end() : pool.idle.begin(), number);
  --pool.used;
}

void PageCache::unuse(Prefix *prefix) {
  while (prefix && --prefix->users == 0) {
    Key key = *prefix->key;
    prefixes.erase(key);
    prefix = key.first;
  }
}

/// It forgets a prefix rather than touch new memory, so that memory follows the
/// sequences that run at a time, and not all that ever have.
int32_t PageCache::take(size_t index) {
  Pool &pool = pools[index];
  bool isSmall = std::ssize(pool.pages) < std::min(keptPages, pool.capacity);
  if (pool.idle.empty() || (isSmall && pool.pages[pool.idle.front()].prefix)) {
    pool.idle.push_front(static_cast<int32_t>(pool.pages.size()));
    pool.pages.push_back({0, nullptr, pool.idle.begin()});
  }
  int32_t number = pool.idle.front();
  if (Prefix *old = std::exchange(pool.pages[number].prefix, nullptr)) {
    old->pages[index] = kNoPage;
    unuse(old);
  }
  hold(pool, number);
  pool.promised -= pool.window == 0;
  return number;
}

/// Offers the sequence's next whole page to those that come later.
void PageCache::publish(Holding &holding, std::span<const int32_t> tokens) {
  int64_t page = holding.wholePages++;
  auto [entry, isNew] =
      prefixes.try_emplace(makeKey(holding.prefix, tokens, page));
  Prefix &prefix = entry->second;
  if (isNew)
    prefix = {&entry->first, 0, std::vector(pools.size(), kNoPage)};
  ++prefix.users;
  // A new prefix takes over the sequence's use of its parent.
  if (Prefix *parent = std::exchange(holding.prefix, &prefix); !isNew)
    unuse(parent);
  for (size_t i = 0; i < pools.size(); ++i)
    if (prefix.pages[i] == kNoPage) {
      prefix.pages[i] = holding.pages[i][page];
      pools[i].pages[prefix.pages[i]].prefix = &prefix;
      ++prefix.users;
    }
}

void PageCache::extend(Holding &holding, std::span<const int32_t> tokens) {
  for (size_t i = 0; i < pools.size(); ++i)
    while (std::ssize(holding.pages[i]) < countPages(std::ssize(tokens)))
      holding.pages[i].push_back(take(i));
  while (holding.wholePages < std::ssize(tokens) / kSlots)
    publish(holding, tokens);
}

void PageCache::slide(Holding &holding, int64_t position) {
  for (size_t i = 0; i < pools.size(); ++i)
    for (int64_t page = getFirstSeen(pools[i], position) - 1;
         page >= 0 && holding.pages[i][page] != kNoPage; --page)
      drop(pools[i], holding.pages[i][page]);
}

void PageCache::withdraw(const Holding &holding) {
  // The sequence itself keeps each of them in use.
  for (Prefix *prefix = holding.prefix; prefix; prefix = prefix->key->first)
    for (size_t i = 0; i < pools.size(); ++i)
      if (int32_t page = std::exchange(prefix->pages[i], kNoPage);
          page != kNoPage) {
        pools[i].pages[page].prefix = nullptr;
        --prefix->users;
      }
}

/// The last pages go first, so that a prefix is forgotten from its end.
void PageCache::release(Holding &holding) {
  for (size_t i = 0; i < holding.pages.size(); ++i) {
    Pool &pool = pools[i];
    pool.promised -= countNeeded(pool, holding.total) -
                     (pool.window == 0 ? std::ssize(holding.pages[i]) : 0);
    for (size_t page = holding.pages[i].size(); page-- > 0;)
      drop(pool, holding.pages[i][page]);
  }
  unuse(holding.prefix);
  holding = {};
}

int64_t PageCache::countUsed() const {
  int64_t count = 0;
  for (const Pool &pool : pools)
    count += pool.used;
  return count;
}

int64_t PageCache::countAll() const {
  int64_t count = 0;
  for (const Pool &pool : pools)
    count += pool.capacity;
  return count;
}
