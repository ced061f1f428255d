// Explains misses by comparing a run with the last one of the same label.

#include "History.h"
#include "Bytes.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
struct Remembered {
  StringRef name;
  Digest source, options;
  StringRef shape;
};
} // namespace

static std::string encode(const Circumstances &now, const Plan &plan) {
  ByteWriter out;
  for (const Digest &digest : {now.sharedCode, now.settings, now.input})
    out.digest(digest);
  out.number(plan.getLeaves().size());
  for (const Step *step : plan.getLeaves()) {
    out.string(getPassName(*step->pass));
    out.digest(step->identity.source);
    out.digest(step->identity.options);
    out.string(step->identity.shape);
  }
  return std::move(out.bytes);
}

static StringRef compare(const Remembered &before, const PassIdentity &now) {
  if (before.source != now.source)
    return "its source changed";
  if (before.options != now.options)
    return "its options changed";
  return before.shape != now.shape ? "the shape changed" : "";
}

void baton::explainMisses(Store &store, StringRef label,
                          const Circumstances &now, const Plan &plan,
                          MutableArrayRef<PassStatistics> statistics) {
  Digest key = Hasher().add("history").add(label).finish();
  std::string last = store.read(key).value_or("");
  ByteReader in(last);
  Circumstances then{in.digest(), in.digest(), in.digest()};
  std::vector<Remembered> passes(in.number());
  for (Remembered &pass : passes)
    pass = {in.string(), in.digest(), in.digest(), in.string()};

  bool inputChanged = then.input != now.input;
  bool missed = false;
  auto next = passes.begin();
  for (auto [step, outcome] : llvm::zip(plan.getLeaves(), statistics)) {
    auto same = std::ranges::find(next, passes.end(), getPassName(*step->pass),
                                  &Remembered::name);
    StringRef change = "it is new in the pipeline";
    if (same != passes.end()) {
      change = compare(*same, step->identity);
      inputChanged |= same != next;
      next = same + 1;
    }
    StringRef reason = inputChanged ? "its input changed"
                                    : "its result was not stored, or is gone";
    if (last.empty())
      reason = "there was no earlier run on this input";
    else if (!change.empty())
      reason = change;
    else if (then.sharedCode != now.sharedCode)
      reason = "the source of a dialect, or a library, changed";
    else if (then.settings != now.settings)
      reason = "the tool's options changed";
    inputChanged |= !change.empty();
    missed |= outcome.misses > 0;
    if (outcome.misses > 0)
      outcome.reason = step->alwaysRuns
                           ? "it always runs: " + step->identity.alwaysRuns
                           : reason.str();
  }
  // A run of nothing but hits leaves no new file.
  if (std::string bytes = encode(now, plan);
      bytes != last && (missed || !last.empty()))
    store.write(key, bytes);
}
