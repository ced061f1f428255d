// Loads programs once, and runs them on ranks that it keeps.

#include "session/Session.h"
#include "common/Error.h"
#include "drivers/host/ThreadTransport.h"

#include <algorithm>
#include <ranges>
#include <utility>

using namespace baton;

namespace {
class FunctionTask final : public RunQueue::Task {
public:
  explicit FunctionTask(const std::function<void(size_t)> &body) : body(body) {}

private:
  void execute(size_t rank) override { body(rank); }

  const std::function<void(size_t)> &body;
};
} // namespace

static void rethrowAny(const std::exception_ptr &failure) {
  if (failure)
    std::rethrow_exception(failure);
}

Session::~Session() {
  KeptContext kept(swapContext);
  if (queue)
    queue->waitForAll();
  if (breakage)
    std::ranges::for_each(ranks, &LocalRank::abortLinks);
  std::ranges::for_each(ranks, &LocalRank::closeLinks);
  for (Entry &entry : entries)
    entry.runs.clear();
  ranks.clear();
}

void Session::checkFits(const Manifest &manifest,
                        const std::string &name) const {
  if (settings.connect && manifest.countRanks() != transports[0]->getSize())
    throw Error(Status::WrongUsage, name, ": the mesh has ",
                manifest.countRanks(), " ranks, but the communicator has ",
                transports[0]->getSize());
  if (entries.empty())
    return;
  const Manifest &first = entries[0].getManifest();
  auto describe = [](const Manifest &each) {
    return concat("--stages ", each.stages.size(), " --width ", each.width,
                  " --device ", each.device);
  };
  if (describe(manifest) != describe(first))
    throw Error(Status::WrongUsage, name, " was compiled with ",
                describe(manifest), ", but would share the ranks of ",
                entries[0].name, "; compile it with ", describe(first));
  if (manifest.memoryBudget || first.memoryBudget)
    throw Error(Status::WrongUsage,
                manifest.memoryBudget ? name : entries[0].name,
                " has a memory budget, which counts on having its ranks to "
                "itself; load the other as a program of its own");
}

/// The latest first, since it may borrow the weights of an earlier one. The
/// first stays, as it says what the ranks are.
void Session::freeClosedEntries() {
  KeptContext kept(swapContext);
  std::scoped_lock lock(mutex);
  for (Entry &entry : entries | std::views::drop(1) | std::views::reverse) {
    if (!entry.isClosed || !entry.artefact ||
        entry.idleRuns.size() + 1 < entry.runs.size())
      continue;
    entry.idleRuns.clear();
    entry.runs.clear();
    bool isUnused = true;
    for (LocalRank &rank : ranks) {
      LocalRank::Part &part = rank.getPart(entry.index);
      if (part.links)
        part.gpu->enter();
      part.links.reset();
      isUnused &= part.weights->retire();
    }
    if (!isUnused)
      continue;
    for (LocalRank &rank : ranks)
      rank.clearPart(entry.index);
    entry.artefact.reset();
  }
}

void Session::makeRanks(size_t count) {
  queue.emplace(
      count, [this](const std::exception_ptr &cause) { stop(cause); },
      [this] { recover(); });
  while (ranks.size() < count)
    ranks.emplace_back(settings, ranks.size(), queue->getStopFlag());
  wire();
}

void Session::wire() {
  if (!isOneRank())
    transports = makeThreadTransports(static_cast<int>(ranks.size()));
  for (size_t i = 0; i < ranks.size(); ++i)
    ranks[i].setTransport(settings.launcher ? *settings.launcher
                                            : *transports[i]);
}

Entry &Session::load(const std::string &name,
                     const std::function<std::unique_ptr<Artefact>()> &open) {
  // First, so that a rank that cannot open the artefact can tell the others.
  if (settings.connect && transports.empty())
    transports.push_back(settings.connect());
  if (queue)
    queue->waitForAll();
  judgeAll();
  mend();
  freeClosedEntries();
  std::unique_ptr<Artefact> artefact;
  auto check = [&] {
    artefact = open();
    checkFits(artefact->getManifest(), name);
    if (artefact->getManifest().device == "cuda" && !swapContext)
      swapContext = loadCudaContextSwap(settings.pluginDirectory);
  };
  if (settings.connect)
    talk([&](Collectives &peers) {
      peers.together(check);
      peers.agreeOn(artefact->getManifest().describePlan(), name);
    });
  else if (settings.launcher)
    Collectives(*settings.launcher).together(check);
  else
    check();
  if (!queue)
    makeRanks(isOneRank() ? 1 : artefact->getManifest().countRanks());

  std::unique_lock lock(mutex);
  Entry &entry = entries.emplace_back(
      Entry{*this, ranks, entries.size(), std::move(artefact), name});
  lock.unlock();
  isLoading = true;
  try {
    onEachRank([&](size_t rank) { ranks[rank].load(*entry.artefact); });
  } catch (...) {
    isLoading = false;
    // Closing a GPU can take long, and such a caller first wants the cause.
    if (settings.onFailure)
      throw;
    KeptContext kept(swapContext);
    std::ranges::for_each(ranks, &LocalRank::closeLinks);
    for (LocalRank &rank : ranks)
      rank.keepParts(entry.index);
    needsMending = settings.connect != nullptr;
    entries.pop_back();
    throw;
  }
  isLoading = false;
  // What failed before there was any state has lost none.
  if (std::ranges::none_of(entries, [&](const Entry &other) {
        return &other != &entry && other.artefact &&
               other.getManifest().hasState;
      }))
    isStateLost = false;
  entry.runs.emplace_back(entry, /*keepsOutputs=*/false);
  return entry;
}

/// NCCL wants all of a GPU's transfers from one thread.
bool Session::runsOnCaller(bool blocks) const {
  const Transport &transport =
      settings.launcher ? *settings.launcher : *transports[0];
  return !transport.admitsOtherThreads() ||
         (blocks &&
          (!swapContext || entries[0].getManifest().countRanks() == 1));
}

void Session::onEachRank(const std::function<void(size_t)> &body) {
  KeptContext kept(swapContext);
  FunctionTask task(body);
  runsOnCaller(/*blocks=*/true) ? queue->runOnCaller(task)
                                : queue->submit(task);
  queue->wait(task);
  rethrowAny(task.getFailure());
}

void Session::start(Run &run, const std::function<Request()> &describe,
                    bool blocks) {
  mend();
  if (settings.connect && !control && !runsOnCaller(blocks))
    control = settings.connect();
  agree(run, describe);
  KeptContext kept(swapContext);
  Entry &entry = run.entry;
  run.callersWork = nullptr;
  if (Accelerator *gpu = ranks[0].getPart(entry.index).gpu.get();
      gpu && run.request.stream) {
    gpu->enter();
    run.callersWork = gpu->mark(*run.request.stream);
  }
  run.connection = connection;
  run.isJudged = run.isAgreed;
  run.verdict = nullptr;
  runsOnCaller(blocks) ? queue->runOnCaller(run) : queue->submit(run);
  // Without a second connection, the next exchange must be the verdict.
  if (settings.connect && !control && !run.isAgreed)
    judge(run);
}

const Run &Session::run(Entry &entry,
                        const std::function<Request()> &describe) {
  Run &run = entry.runs.front();
  queue->waitForAll();
  start(run, describe, /*blocks=*/true);
  wait(run);
  return run;
}

Run &Session::submit(Entry &entry, const std::function<Request()> &describe) {
  return enqueue(entry, describe, /*isAgreed=*/false);
}

Run &Session::submitAgreed(Entry &entry,
                           const std::function<Request()> &describe) {
  return enqueue(entry, describe, /*isAgreed=*/true);
}

Run &Session::enqueue(Entry &entry, const std::function<Request()> &describe,
                      bool isAgreed) {
  std::unique_lock lock(mutex);
  if (entry.idleRuns.empty()) {
    entry.idleRuns.reserve(entry.runs.size());
    entry.idleRuns.push_back(
        &entry.runs.emplace_back(entry, /*keepsOutputs=*/true));
  }
  Run &run = *entry.idleRuns.back();
  entry.idleRuns.pop_back();
  run.isAgreed = isAgreed;
  lock.unlock();
  try {
    start(run, describe, /*blocks=*/false);
  } catch (...) {
    lock.lock();
    entry.idleRuns.push_back(&run);
    throw;
  }
  lock.lock();
  unsettled.push_back(&run);
  unreleased.push_back(&run);
  return run;
}

void Session::waitHere(Run &run) {
  queue->wait(run);
  {
    std::scoped_lock lock(mutex);
    std::erase(unsettled, &run);
  }
  rethrowAny(settings.connect && run.isJudged ? run.verdict : run.getFailure());
}

void Session::wait(Run &run) {
  queue->wait(run);
  if (settings.connect && !run.isJudged)
    judge(run);
  waitHere(run);
}

void Session::cancel(Run &run) { queue->cancel(run, /*mayDrop=*/!isOneRank()); }

void Session::release(Run &run) {
  queue->wait(run);
  if (settings.connect && !run.isJudged)
    judge(run);
  std::scoped_lock lock(mutex);
  std::erase(unsettled, &run);
  std::erase(unreleased, &run);
  run.entry.idleRuns.push_back(&run);
}

void Session::resetState() {
  queue->waitForAll();
  judgeAll();
  mend();
  onEachRank([&](size_t rank) { ranks[rank].resetState(); });
  isStateLost = false;
}

void Session::throwIfStateIsLost(const Entry &entry) const {
  if (isStateLost && entry.getManifest().hasState)
    throw Error(
        Status::RunFailure, entry.name,
        ": the state was lost when a run failed or was cancelled; reset "
        "the program to start again from its first value");
}

void Session::stop(const std::exception_ptr &cause) noexcept {
  if (std::exchange(firstCause, firstCause ? firstCause : cause))
    return;
  if (settings.onFailure)
    settings.onFailure(cause);
  // Processes hear of a failed load together, and end with its own status.
  if (!settings.launcher)
    transports[0]->abort();
  else if (!isLoading)
    settings.launcher->abort();
}

/// Threads are ready to run again at once. Processes must connect again, which
/// they do together, in `mend`.
void Session::recover() noexcept {
  if (!isLoading)
    isStateLost = true;
  if (std::exchange(breakage, firstCause) || settings.onFailure)
    return;
  KeptContext kept(swapContext);
  std::ranges::for_each(ranks, &LocalRank::abortLinks);
  // A process that has yet to hear of the failure may read this one's memory,
  // but only NCCL's transfers can hold a GPU up.
  for (LocalRank &rank : ranks)
    if (!isOneRank() || rank.usesNccl())
      rank.closeLinks();
  std::ranges::for_each(ranks, &LocalRank::recoverGpus);
  if (isOneRank())
    return;
  std::ranges::for_each(ranks, &LocalRank::reset);
  wire();
  breakage = firstCause = nullptr;
}
