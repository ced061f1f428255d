// Decides which tokens of which sequences each step takes.

#include "generate/Scheduler.h"
#include "common/Error.h"

#include <algorithm>
#include <cmath>

using namespace baton;

void Scheduler::check(const Prompt &prompt) const {
  auto require = [](bool holds, const auto &...complaint) {
    if (!holds)
      throw Error(Status::InvalidInput, complaint...);
  };
  auto [temperature, topK, topP, seed] = prompt.sampling;
  require(std::isfinite(temperature) && temperature >= 0,
          "the temperature must be finite and 0 or more, not ", temperature);
  require(topK >= 0, "top_k must be 0 or more, not ", topK);
  require(topP > 0 && topP <= 1, "top_p must be above 0 and at most 1, not ",
          topP);
  require(prompt.maxNewTokens > 0, "max_new_tokens must be 1 or more, not ",
          prompt.maxNewTokens);
  require(!prompt.tokens.empty(),
          "the prompt is empty; give it at least one token");
  require(std::ssize(prompt.tokens) < decoder.maxLength, "the prompt has ",
          prompt.tokens.size(),
          " tokens, which leaves no room in a max_length of ",
          decoder.maxLength, "; shorten it, or raise max_length");
  for (size_t i = 0; i < prompt.tokens.size(); ++i)
    require(prompt.tokens[i] >= 0 && prompt.tokens[i] < decoder.vocabulary,
            "token ", i, " of the prompt is ", prompt.tokens[i],
            ", which is outside the vocabulary of ", decoder.vocabulary,
            "; use the model's own tokenizer");
}

void Scheduler::add(uint64_t request, const Prompt &prompt) {
  check(prompt);
  int64_t length = std::ssize(prompt.tokens);
  int64_t finalLength =
      length + std::min(prompt.maxNewTokens, decoder.maxLength - length);
  // The last token is never stored.
  if (!cache.canEverHold(finalLength - 1))
    throw Error(Status::InvalidInput, "the prompt and its new tokens are ",
                finalLength,
                ", which is more than the whole cache holds; ask for fewer, or "
                "raise cache_tokens");
  Sampling sampling = prompt.sampling;
  // Otherwise all prompts of one length would make the same draws.
  for (int64_t token : prompt.tokens)
    sampling.seed = mixBits(sampling.seed, token);
  sequences[request] = waiting.insert(
      waiting.end(), {request,
                      {prompt.tokens.begin(), prompt.tokens.end()},
                      {prompt.endTokens.begin(), prompt.endTokens.end()},
                      sampling,
                      length,
                      finalLength});
}

void Scheduler::cancel(uint64_t request) {
  auto found = sequences.find(request);
  if (found == sequences.end())
    return;
  cache.release(found->second->holding);
  (found->second->isRunning ? running : waiting).erase(found->second);
  sequences.erase(found);
}

/// In the order of their coming, so that short ones cannot starve a long one.
bool Scheduler::admitNext() {
  if (waiting.empty() || std::ssize(running) >= decoder.maxSequences)
    return false;
  Sequence &next = waiting.front();
  std::optional<int64_t> shared = cache.admit(
      next.holding,
      std::span(next.tokens).first(next.mayShare ? next.tokens.size() : 0),
      next.finalLength - 1);
  if (!shared)
    return false;
  sharedTokens += next.planned = *shared;
  next.isRunning = true;
  next.hasShared = *shared > 0;
  running.splice(running.end(), waiting, waiting.begin());
  return true;
}

bool Scheduler::hasRoom(const StepPlan &step) const {
  return decoder.isBatched ? std::ssize(step.tokens) < decoder.stepTokens
                           : step.tokens.empty();
}

void Scheduler::append(StepPlan &step, Sequence &sequence) {
  int64_t end =
      std::min(std::ssize(sequence.tokens),
               sequence.planned + decoder.stepTokens - std::ssize(step.tokens));
  cache.extend(sequence.holding, std::span(sequence.tokens).first(end));
  step.hasPrompts |= sequence.planned < sequence.promptLength;
  for (; sequence.planned < end; ++sequence.planned) {
    step.tokens.push_back(sequence.tokens[sequence.planned]);
    step.positions.push_back(static_cast<int32_t>(sequence.planned));
    step.starts.push_back(static_cast<int32_t>(step.tables[0].size()));
  }
  for (size_t pool = 0; pool < step.tables.size(); ++pool) {
    const std::vector<int32_t> &pages = sequence.holding.pages[pool];
    step.tables[pool].insert(step.tables[pool].end(), pages.begin(),
                             pages.end());
  }
  if (end == std::ssize(sequence.tokens))
    step.picks.push_back(
        {sequence.request, step.tokens.size() - 1, sequence.sampling});
}

bool Scheduler::plan(StepPlan &step) {
  step.tables.resize(decoder.windows.size());
  for (auto *list : {&step.tokens, &step.positions, &step.starts})
    list->clear();
  for (std::vector<int32_t> &table : step.tables)
    table.clear();
  step.picks.clear();
  step.hasPrompts = false;

  // Each step in flight gets its share of the sequences, so no stage is idle.
  auto isDecoding = [](const Sequence &sequence) {
    return sequence.planned >= sequence.promptLength;
  };
  int64_t share =
      (std::ranges::count_if(running, isDecoding) + depth - 1) / depth;
  auto next = running.begin();
  for (size_t left = running.size(); left > 0 && hasRoom(step); --left) {
    auto own = next++;
    if (own->planned == std::ssize(own->tokens) ||
        (isDecoding(*own) && share-- <= 0))
      continue;
    append(step, *own);
    running.splice(running.end(), running, own);
  }
  while (hasRoom(step) && admitNext())
    append(step, running.back());
  peakPages = std::max(peakPages, cache.countUsed());
  for (Sequence &sequence : running)
    cache.slide(sequence.holding, sequence.planned);
  return !step.tokens.empty();
}

std::optional<NewToken> Scheduler::accept(uint64_t request, int32_t token) {
  auto found = sequences.find(request);
  if (found == sequences.end())
    return std::nullopt;
  Sequence &sequence = *found->second;
  // A NaN reaches the tokens before it in its step, since 0 times it is NaN. So
  // the fault may be that of the sequence which filled the shared pages.
  if (token == kNoToken)
    cache.withdraw(sequence.holding);
  if (token == kNoToken && sequence.hasShared) {
    cache.release(sequence.holding);
    sequence.isRunning = sequence.mayShare = false;
    waiting.splice(waiting.begin(), running, found->second);
    return std::nullopt;
  }
  sequence.tokens.push_back(token);
  Ending ending = Ending::None;
  if (token == kNoToken)
    ending = Ending::NoToken;
  else if (std::ranges::count(sequence.endTokens, token) > 0)
    ending = Ending::EndToken;
  else if (std::ssize(sequence.tokens) == sequence.finalLength)
    ending = Ending::Length;
  if (ending != Ending::None)
    cancel(request);
  return NewToken{request, token, ending};
}
