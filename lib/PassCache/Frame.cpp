// One pipeline on one op: which of its passes to skip, and what to store.
//
// The key of an entry is that of the op's content, chained through some steps.
// A frame follows entries as far as they lead and restores the last result.
// Where they end it runs passes, hashes the op again, and looks again.

#include "Frame.h"
#include "mlir/IR/Threading.h"
#include "llvm/ADT/SetOperations.h"

#include <chrono>

using namespace mlir;
using namespace mlir::baton;

constexpr double kWriteSeconds = 2e-4;
/// How many times its cost a result must save to be stored: in the middle of a
/// pipeline, and at the end of a nested one.
constexpr double kGainInMiddle = 12;
constexpr double kGainAtEnd = 4;
/// The share of the passes' time that may go into keys for single functions.
constexpr double kAllowedShare = 0.08;

namespace {
/// What MLIR lets only a pass do to itself.
struct PassAccess : Pass {
  using Pass::getAnalysisManager;
  using Pass::markAllAnalysesPreserved;
  using Pass::signalPassFailure;
};
} // namespace

static double timeOf(function_ref<void()> work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

bool Run::isObserved(StringRef pass) const {
  return llvm::is_contained(options.dumpedPasses, pass) ||
         (options.isObserved && options.isObserved(pass));
}

Frame::Frame(Run &run, Operation *op, Frame *parent)
    : run(run), op(op), parent(parent), isCached(run.store && !parent) {
  if (!parent || !parent->children)
    return;
  if (const Snapshot *first = parent->children->claim(op, surroundings)) {
    base = *first;
    snapshotSeconds = first->seconds;
    isCached = true;
  }
}

std::optional<Snapshot> Frame::takeSnapshot() {
  std::optional<Snapshot> snapshot = Snapshot::take(op, run.constants);
  if (snapshot)
    snapshotSeconds = snapshot->seconds;
  return snapshot;
}

void Frame::takeBase(size_t position) {
  base = takeSnapshot();
  basePosition = position;
  isCached = base.has_value();
}

Digest Frame::hashLocations(const Content &content) const {
  Hasher hasher;
  baton::hashLocations(content, hasher);
  for (const Content *outer : surroundings.contents)
    baton::hashLocations(*outer, hasher);
  return hasher.finish();
}

Digest Frame::hashConditions(unsigned conditions,
                             const Content &content) const {
  Hasher hasher;
  if (conditions & SameLocations)
    hasher.add(hashLocations(content));
  if (conditions & SameShape)
    hasher.add(run.shape ? std::to_string(*run.shape) : "");
  if (conditions & SamePrinting)
    hasher.add(run.options.printSettings)
        .add(op->getContext()->shouldPrintOpOnDiagnostic())
        .add(op->getContext()->shouldPrintStackTraceOnDiagnostic());
  return hasher.finish();
}

/// Whether one entry may cover both the step at `position` and the one before.
static bool joinsPrevious(const Sequence &sequence, size_t position) {
  return position < sequence.size() && !sequence[position]->alwaysRuns &&
         !sequence[position]->observed && !sequence[position - 1]->observed;
}

/// The keys of the entries that cover one step from `begin`, two steps, and on.
SmallVector<Digest> Frame::chainKeys(const Content &content,
                                     size_t begin) const {
  Digest key = Hasher()
                   .add(run.environment)
                   .add(surroundings.digest)
                   .add(content.digest)
                   .finish();
  SmallVector<Digest> keys;
  bool hasLocations = false;
  for (size_t i = begin; i == begin || joinsPrevious(*sequence, i); ++i) {
    Hasher hasher;
    hasher.add(key).add((*sequence)[i]->key);
    if ((*sequence)[i]->readsLocations && !std::exchange(hasLocations, true))
      hasher.add(hashLocations(content));
    keys.push_back(key = hasher.finish());
  }
  return keys;
}

std::optional<Frame::Hop> Frame::findHop(const Content &content,
                                         size_t begin) const {
  for (SmallVector<Digest> keys = chainKeys(content, begin); !keys.empty();
       keys.pop_back()) {
    std::optional<std::string> bytes = run.store->read(keys.back());
    std::optional<Entry> entry =
        bytes ? Entry::decode(*bytes, content, (*sequence)[begin]->firstLeaf,
                              op->getContext())
              : std::nullopt;
    if (entry &&
        entry->conditions ==
            hashConditions(entry->record.conditions, content) &&
        llvm::all_of(entry->record.innerPasses, [&](const auto &inner) {
          return !run.isObserved(inner.first) && isLoaded(inner.second);
        }))
      return Hop{std::move(*entry), keys.back(), begin + keys.size()};
  }
  return std::nullopt;
}

bool Frame::restore(const Content &wanted, Pass &pass) {
  if (wanted == base->content)
    return true;
  std::optional<std::string> bytes = wanted.digest == base->content.digest
                                         ? base->bytes
                                         : run.store->read(wanted.digest);
  if (!bytes)
    return false;
  (pass.*&PassAccess::getAnalysisManager)().clear();
  if (failed(Snapshot::restore(op, *bytes, wanted.pins)))
    return false;
  base->content = wanted;
  base->bytes = std::move(*bytes);
  return true;
}

void Frame::count(const Record &skippedWork) {
  total.absorb(skippedWork);
  total.seconds += skippedWork.seconds;
  std::scoped_lock lock(run.mutex);
  for (auto [leaf, executions] : skippedWork.executions)
    run.statistics[leaf].hits += executions;
  if (!parent)
    run.allowance += kAllowedShare * skippedWork.seconds;
}

void Frame::lookUp(Pass &pass) {
  if (run.options.verify) {
    expected = findHop(base->content, basePosition);
    return;
  }
  std::vector<Hop> hops;
  for (size_t next = basePosition;
       hops.empty() || joinsPrevious(*sequence, next); next = hops.back().end) {
    std::optional<Hop> hop =
        findHop(hops.empty() ? base->content : hops.back().entry.output, next);
    if (!hop)
      break;
    hops.push_back(std::move(*hop));
  }
  while (!hops.empty() && !restore(hops.back().entry.output, pass))
    hops.pop_back();
  for (Hop &hop : hops) {
    count(hop.entry.record);
    llvm::append_range(skipped, hop.entry.record.diagnostics);
    basePosition = hop.end;
  }
}

void Frame::execute(const Step &step, Pass &pass,
                    function_ref<void()> transform) {
  sequence = step.sequence;
  if (isCached && !base && (!step.alwaysRuns || step.position == 0))
    takeBase(step.position);
  if (base && !parent && step.position == 0)
    input = Hasher()
                .add(base->content.digest)
                .add(hashLocations(base->content))
                .finish();
  if (step.alwaysRuns)
    base.reset();
  if (base && basePosition == step.position)
    lookUp(pass);
  if (!skipped.empty()) {
    replay(skipped.front());
    skipped.pop_front();
    // This also spares the verifier, which accepted the result before.
    return (pass.*&PassAccess::markAllAnalysesPreserved)();
  }

  runStep(step, transform);
  if (base && !recent.tainted && !shouldCheckpoint(step.position + 1))
    return;
  if (base && !recent.tainted)
    checkpoint(step.position + 1, pass);
  else
    base.reset();
  expected.reset();
  total.absorb(recent);
  recent = {};
}

/// The first adaptor always does, since it may be all that there is.
bool Frame::affordsKeysPerOp() {
  std::scoped_lock lock(run.mutex);
  double cost = 2 * snapshotSeconds;
  if (parent || run.options.storeAlways ||
      !std::exchange(hasHashedChildren, true))
    return true;
  if (run.allowance < cost)
    return false;
  run.allowance -= cost;
  return true;
}

void Frame::runStep(const Step &step, function_ref<void()> transform) {
  // Where a pass may look at any op, only a key for the whole covers it.
  if (step.isAdaptor() && !step.readsSiblings && isCached && affordsKeysPerOp())
    children.emplace(op, surroundings, run.constants);
  Transcript transcript;
  double seconds = timeOf([&] {
    if (run.store)
      transcript = Transcript::of(op->getContext(), transform);
    else
      transform();
  });
  if (children && !fromChildren.empty() && children->isRestUnchanged())
    write(std::move(fromChildren));
  fromChildren.clear();
  children.reset();

  std::scoped_lock lock(run.mutex);
  recent.seconds += seconds;
  recent.tainted |= transcript.printed;
  recent.diagnostics.push_back(std::move(transcript.diagnostics));
  if (!parent)
    run.allowance += kAllowedShare * seconds;
  if (step.isAdaptor())
    return;
  ++recent.executions[step.firstLeaf];
  bool isVerifying = false;
  for (Frame *frame = this; frame; frame = frame->parent)
    isVerifying |= frame->expected.has_value();
  PassStatistics &statistics = run.statistics[step.firstLeaf];
  ++(isVerifying ? statistics.hits : statistics.misses);
  statistics.seconds += seconds;
}

void Frame::addInnerPass(StringRef name, const PassIdentity &identity) {
  recent.innerPasses.emplace(name, identity.code.digest);
  recent.tainted |= !identity.alwaysRuns.empty() || identity.readsFiles ||
                    (parent && isCached && identity.readsSiblings);
  recent.conditions |= (identity.readsLocations ? SameLocations : 0U) |
                       (identity.shape.empty() ? 0U : SameShape);
}

bool Frame::shouldCheckpoint(size_t end) const {
  if (expected)
    return end == expected->end;
  bool isLast = !joinsPrevious(*sequence, end);
  if (run.options.storeAlways ||
      (isLast && (!parent || end < sequence->size())))
    return true;
  return recent.seconds >= (isLast ? kGainAtEnd : kGainInMiddle) *
                               (snapshotSeconds + kWriteSeconds);
}

void Frame::checkpoint(size_t end, Pass &pass) {
  std::optional<Snapshot> result = takeSnapshot();
  if (!expected && result) {
    prepareWrites(*result, end);
  } else if (expected &&
             !(result && result->content == expected->entry.output &&
               recent.diagnostics == expected->entry.record.diagnostics)) {
    run.store->remove(expected->key);
    InFlightDiagnostic error = emitError(op->getLoc(), "the cached result of ");
    for (size_t i = basePosition; i < end; ++i)
      error << (i == basePosition ? "" : ", ")
            << ((*sequence)[i]->isAdaptor()
                    ? "a nested pipeline"
                    : getPassName(*(*sequence)[i]->pass));
    error << " differs from running it, and has been removed; a pass is not "
             "deterministic, or reads something that it does not declare"
          << (run.options.sharedDirectory.empty()
                  ? ""
                  : ". A shared cache keeps its entry, so fill that again");
    (pass.*&PassAccess::signalPassFailure)();
  }
  base = std::move(result);
  basePosition = end;
}

/// Whether a pass may have printed one of `content`'s locations into `text`.
static bool spellsLocation(StringRef text, const Content &content) {
  SetVector<StringAttr> files;
  for (Attribute pin : content.pins)
    if (auto place = dyn_cast<FileLineColRange>(pin))
      files.insert(place.getFilename());
  return text.contains("loc(\"") || llvm::any_of(files, [&](StringAttr file) {
           return !file.empty() && text.contains(file);
         });
}

void Frame::prepareWrites(const Snapshot &result, size_t end) {
  const Content &start = base->content;
  Entry entry{result.content, recent, {}};
  std::string text(result.getAttributeBytes());
  for (const Messages &messages : recent.diagnostics)
    for (const Message &message : messages) {
      entry.record.conditions |= SamePrinting;
      text += message.text;
    }
  // A nested pass that brings in more has looked beyond its surroundings.
  bool hasNewLocations = entry.hasNewLocations(start);
  if (parent &&
      (hasNewLocations || !llvm::set_is_subset(result.getReferencedSymbols(),
                                               surroundings.symbols)))
    return;
  if (hasNewLocations || spellsLocation(text, start))
    entry.record.conditions |= SameLocations;
  entry.conditions = hashConditions(entry.record.conditions, start);
  std::optional<std::string> bytes =
      entry.encode(start, (*sequence)[basePosition]->firstLeaf);
  if (!bytes)
    return;
  if (result.content.digest != start.digest)
    unverified.emplace_back(result.content.digest, result.bytes);
  unverified.emplace_back(
      chainKeys(start, basePosition)[end - basePosition - 1],
      std::move(*bytes));
}

void Frame::write(Writes writes) {
  if (parent)
    std::ranges::move(writes, std::back_inserter(forParent));
  else
    parallelForEach(op->getContext(), writes, [&](const auto &entry) {
      run.store->write(entry.first, entry.second);
    });
}

void Frame::accept() { write(std::exchange(unverified, {})); }

void Frame::end() {
  if (!parent)
    return;
  total.absorb(recent);
  std::scoped_lock lock(run.mutex);
  parent->recent.absorb(total);
  parent->recent.seconds += total.seconds;
  std::ranges::move(forParent, std::back_inserter(parent->fromChildren));
}
