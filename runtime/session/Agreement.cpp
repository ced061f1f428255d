// How a session's processes agree on each run, and on how it went.
//
// Callers talk when they submit and when they wait, which all do in one order.
// So each sees a failure at the same call, and they connect again together.

#include "common/Error.h"
#include "session/Session.h"

#include <algorithm>
#include <bit>
#include <utility>

using namespace baton;

/// The result is odd, and so never 0.
static void mix(uint64_t &hash, uint64_t word) {
  hash = ((hash + 2 * word) * 0x9e3779b97f4a7c15 ^ hash >> 29) | 1;
}

static uint64_t hashShapes(size_t entry, const Request &request) {
  uint64_t hash = 0xcbf29ce484222325;
  mix(hash, entry);
  for (const Tensor &input : request.inputs)
    for (int64_t size : input.type.shape)
      mix(hash, size);
  return hash;
}

uint64_t Run::hashTensors() const {
  // A library picks its code by how its operands are aligned.
  auto describePlace = [](const Tensor &tensor) {
    return tensor.gpu
               ? 2 + std::countr_zero(
                         std::bit_cast<uintptr_t>(tensor.data.get()) | 256)
               : 1;
  };
  uint64_t hash = hashShapes(0, request);
  mix(hash, 2 * hasOwnResults() + request.leavesOutputsOnGpus);
  for (const Tensor &input : inputs)
    mix(hash, describePlace(input));
  for (const std::optional<Tensor> &target : targets)
    mix(hash, target ? describePlace(*target) : 0);
  return hash;
}

uint64_t Run::findLayout(uint64_t tensors) const {
  bool needsRoom =
      hasOwnResults() && (entry.holdsWholeTensors() ||
                          std::ranges::any_of(targets, std::logical_not()));
  auto known = entry.layouts.find(tensors);
  return known == entry.layouts.end() ||
                 (needsRoom && !sizedFor.contains(tensors))
             ? 0
             : known->second;
}

void Run::addLayout(uint64_t tensors) {
  if (entry.layouts.size() > LocalRank::kMaxLayouts)
    entry.layouts.clear();
  if (sizedFor.size() > LocalRank::kMaxLayouts)
    sizedFor.clear();
  layout = entry.layouts[tensors] = ++entry.lastLayout;
  sizedFor.insert(tensors);
}

static Error describeGivenUp() {
  return Error(Status::RunFailure, "the run was given up when another failed");
}

void Session::throwIfBroken() const {
  if (breakage && settings.connect)
    throw describeGivenUp();
  if (breakage)
    std::rethrow_exception(breakage);
}

void Session::mend() {
  if (!needsMending)
    return;
  KeptContext kept(swapContext);
  if (queue)
    queue->waitForAll();
  std::ranges::for_each(ranks, &LocalRank::abortLinks);
  std::ranges::for_each(ranks, &LocalRank::closeLinks);
  std::ranges::for_each(ranks, &LocalRank::recoverGpus);
  std::ranges::for_each(ranks, &LocalRank::reset);
  // A process may have counted a layout that the others never heard of.
  for (Entry &entry : entries) {
    entry.layouts.clear();
    entry.lastLayout = 0;
  }
  control.reset();
  transports[0] = settings.connect();
  wire();
  breakage = firstCause = nullptr;
  needsMending = false;
}

/// A refusal that all have heard leaves the connection as it was.
void Session::talk(const std::function<void(Collectives &)> &exchange) {
  auto giveUp = [&] {
    transports[0]->abort();
    if (control)
      control->abort();
    needsMending = isStateLost = true;
    ++connection;
  };
  try {
    Collectives peers(control ? *control : *transports[0], settings.timeout);
    exchange(peers);
  } catch (const Error &error) {
    if (error.getStatus() == Status::RunFailure)
      giveUp();
    throw;
  } catch (...) {
    giveUp();
    throw;
  }
}

/// Gives `run` its request, and on GPUs its layout.
void Session::agree(Run &run, const std::function<Request()> &describe) {
  Entry &entry = run.entry;
  uint64_t tensors = 0;
  auto check = [&] {
    std::ranges::fill(run.outputs, nullptr);
    throwIfStateIsLost(entry);
    Request request = describe();
    entry.check(request);
    for (std::scoped_lock lock(mutex); const Run *other : unsettled)
      if (other->conflictsWith(request))
        throw Error(Status::WrongUsage,
                    "an output of this run or of an earlier one shares memory "
                    "with a tensor of the other; wait for that run first");
    run.take(request);
    tensors = run.hashTensors();
    run.layout = run.findLayout(tensors);
  };
  auto compare = [&](Collectives &peers) {
    std::exception_ptr refusal;
    try {
      check();
    } catch (const Error &) {
      refusal = std::current_exception();
    }
    uint64_t word = 0;
    if (!refusal)
      mix(word = hashShapes(entry.index, run.request), run.layout);
    if (peers.areEqual(word) && !refusal)
      return;
    peers.together([&] {
      if (refusal)
        std::rethrow_exception(refusal);
    });
    std::string shapes = entries.size() > 1
                             ? concat("entry ", entry.index, " on inputs")
                             : "inputs";
    for (const Tensor &input : run.inputs)
      shapes += " " + input.type.getName();
    peers.agreeOn(shapes, entry.name);
    // Another process has moved its tensors, though this one has not.
    run.layout = 0;
  };
  settings.connect && !run.isAgreed ? talk(std::ref(compare)) : check();
  if (swapContext && run.layout == 0)
    run.addLayout(tensors);
}

/// So that no process takes a run for good that a later stage fails.
void Session::judge(Run &run) {
  run.isJudged = true;
  run.verdict = run.getFailure();
  if (run.connection != connection) {
    if (!run.verdict)
      run.verdict = std::make_exception_ptr(describeGivenUp());
    return;
  }
  auto compare = [&](Collectives &peers) {
    // A rank that has failed has also ended the only connection.
    if (run.verdict && !control)
      throw PeerFailed();
    if (!peers.areEqual(run.verdict != nullptr) || run.verdict)
      throw PeerFailed();
  };
  try {
    talk(std::ref(compare));
  } catch (...) {
    run.verdict = run.verdict ? run.verdict : std::current_exception();
  }
}

void Session::waitAndShare(Run &run, int root, std::span<std::byte> answer) {
  queue->wait(run);
  auto share = [&](Collectives &peers) {
    if (run.getFailure())
      throw PeerFailed();
    peers.broadcast(root, answer);
  };
  try {
    if (settings.connect)
      talk(std::ref(share));
  } catch (...) {
    run.verdict =
        run.getFailure() ? run.getFailure() : std::current_exception();
  }
  waitHere(run);
}

/// So that no later verdict ends a connection that has been made since.
void Session::judgeAll() {
  std::unique_lock lock(mutex);
  std::vector<Run *> runs =
      settings.connect ? unreleased : std::vector<Run *>();
  lock.unlock();
  for (Run *run : runs)
    if (!run->isJudged)
      judge(*run);
}
