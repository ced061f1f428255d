// Decides which tokens of which sequences each step takes.

#ifndef BATON_RUNTIME_GENERATE_SCHEDULER_H
#define BATON_RUNTIME_GENERATE_SCHEDULER_H

#include "generate/PageCache.h"
#include "generate/Sampler.h"

namespace baton {

struct Prompt {
  std::span<const int64_t> tokens;
  int64_t maxNewTokens = 0;
  Sampling sampling{};
  std::span<const int64_t> endTokens{};
};

/// Why a sequence has ended. The values are those of the C interface.
enum class Ending : uint8_t { None, EndToken, Length, NoToken };

struct NewToken {
  uint64_t request;
  int32_t token;
  Ending ending;
};

/// The tokens of one step, side by side.
struct StepPlan {
  /// A token whose logits give the next of a sequence.
  struct Pick {
    uint64_t request;
    size_t index;
    Sampling sampling;
  };

  /// A token's pages are those of each table from its start on.
  std::vector<int32_t> tokens, positions, starts;
  std::vector<std::vector<int32_t>> tables;
  std::vector<Pick> picks;
  bool hasPrompts = false;
};

/// The same calls give the same plans, so each process has a scheduler of its
/// own.
class Scheduler {
public:
  /// So many steps may be in flight.
  Scheduler(const Manifest::Decoder &decoder, int64_t depth)
      : decoder(decoder), depth(depth), cache(decoder) {}

  /// Throws, and changes nothing, if the prompt is refused.
  void add(uint64_t request, const Prompt &prompt);
  /// Whatever is in flight for it is then ignored.
  void cancel(uint64_t request);
  bool isEmpty() const { return sequences.empty(); }

  /// Returns false if no sequence can go on before a step has ended.
  bool plan(StepPlan &step);
  /// Gives nothing for a request that has been cancelled, or that starts again.
  std::optional<NewToken> accept(uint64_t request, int32_t token);

  const PageCache &getCache() const { return cache; }
  /// Both count on, until the caller sets them.
  int64_t sharedTokens = 0, peakPages = 0;

private:
  struct Sequence {
    uint64_t request;
    std::vector<int32_t> tokens;
    std::vector<int64_t> endTokens;
    Sampling sampling;
    int64_t promptLength, finalLength;
    /// So many of its tokens have been in a step, or were shared.
    int64_t planned = 0;
    bool isRunning = false, hasShared = false, mayShare = true;
    PageCache::Holding holding{};
  };
  using Queue = std::list<Sequence>;

  void check(const Prompt &prompt) const;
  bool admitNext();
  bool hasRoom(const StepPlan &step) const;
  void append(StepPlan &step, Sequence &sequence);

  const Manifest::Decoder &decoder;
  int64_t depth;
  PageCache cache;
  Queue waiting, running;
  std::map<uint64_t, Queue::iterator> sequences;
};

} // namespace baton

#endif // BATON_RUNTIME_GENERATE_SCHEDULER_H
