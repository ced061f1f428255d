// A pass manager's pipeline, with what the cache knows about each pass.

#ifndef BATON_LIB_PASSCACHE_PLAN_H
#define BATON_LIB_PASSCACHE_PLAN_H

#include "LoadedCode.h"
#include "baton/PassCache/PassCache.h"

namespace mlir::baton {

/// All that decides what a pass does to some IR.
struct PassIdentity {
  /// Without an `id`, a pass that does not describe itself always runs.
  static PassIdentity of(Pass &pass, std::optional<StringRef> id,
                         RuntimeShape shape);

  CodeFingerprint code;
  /// The code, and the files that it reads.
  Digest source;
  Digest options;
  /// Empty if the shape makes no difference.
  std::string shape;
  bool readsLocations = false;
  bool readsFiles = false;
  bool readsSiblings = false;
  /// Why it may never be skipped, or empty.
  std::string alwaysRuns;
};

/// The pass's argument, or else its class.
StringRef getPassName(const Pass &pass);

/// Whether `pass` is the one that runs pipelines on nested ops.
bool isAdaptor(const Pass &pass);

/// Whether this MLIR lays that pass out as the cache takes it to.
bool knowsAdaptors();

/// Visits the passes of `pm` and of the pass managers nested in it.
void forEachPass(OpPassManager &pm, function_ref<void(Pass &)> visit);

struct Step;
using Sequence = std::vector<std::unique_ptr<Step>>;

/// A pass, or the adaptor that runs pipelines on nested ops.
struct Step {
  bool isAdaptor() const { return !nested.empty(); }

  Pass *pass = nullptr;
  const Sequence *sequence = nullptr;
  size_t position = 0;
  std::vector<Sequence> nested;
  /// The passes that it stands for, as indices into the plan's leaves.
  size_t firstLeaf = 0, endLeaf = 0;

  /// Only for a pass.
  PassIdentity identity;
  Digest key;
  bool readsLocations = false;
  bool readsSiblings = false;
  bool alwaysRuns = false;
  /// The IR must be right just before and just after it.
  bool observed = false;
};

class Plan {
public:
  /// `pm` must be running, since that is when it merges its adaptors.
  explicit Plan(OpPassManager &pm);

  /// Gives the steps their keys. Call it again when files may have changed.
  void identify(const PassIds &ids, RuntimeShape shape, MLIRContext *context,
                function_ref<bool(StringRef)> isObserved);

  /// Null for a pass that another pass runs.
  const Step *find(const Pass &pass) const;
  ArrayRef<Step *> getLeaves() const { return leaves; }

private:
  void build(OpPassManager &pm, Sequence &sequence);

  Sequence top;
  std::vector<Step *> leaves;
  /// Inner ones first.
  std::vector<Step *> adaptors;
  DenseMap<const Pass *, const Step *> steps;
};

} // namespace mlir::baton

#endif // BATON_LIB_PASSCACHE_PLAN_H
