// Skips the passes of any pass manager whose results are already on disk.

#ifndef BATON_PASSCACHE_PASSCACHE_H
#define BATON_PASSCACHE_PASSCACHE_H

#include "baton/PassCache/PassContext.h"
#include "baton/PassCache/Store.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

namespace llvm::json {
class Value;
} // namespace llvm::json

namespace mlir::baton {

/// A pass that C++ code built may hold arguments that its options do not show.
/// So, unless it is a FingerprintedPass, it is cached only if it has an id.
class PassIds {
public:
  /// For a pass manager that was built from `pipeline` alone. The passes of a
  /// registered pipeline are identified by its options and by the code that
  /// may have built it, unless it is among the `transparent` ones, which put
  /// everything in their passes' options.
  static PassIds fromText(OpPassManager &pm, StringRef pipeline,
                          ArrayRef<StringRef> transparent = {});
  /// Promises that the options of each pass in `pm` say all there is to it.
  static PassIds fromOptions(OpPassManager &pm);

  /// `id` must change whenever the arguments that built `pass` do.
  void set(const Pass &pass, std::string id) { ids[&pass] = std::move(id); }
  std::optional<StringRef> lookup(const Pass &pass) const;

private:
  DenseMap<const Pass *, std::string> ids;
};

struct PassCacheOptions {
  /// Without this or a shared one, passes are only counted and timed.
  std::string directory;
  uint64_t maxBytes = uint64_t{2} << 30;
  /// Stores every pass's result, and not only those that pay.
  bool storeAlways = false;
  /// Reruns hits, and fails the pipeline if a result differs.
  bool verify = false;
  /// Optimisation remarks are not replayed, so a context with a remark engine
  /// is cached only on this promise that its filters let none through.
  bool remarksAreOff = false;
  /// Stands for process-wide settings that passes may read.
  std::string settings;
  /// Likewise, for those that only change how IR is printed.
  std::string printSettings;
  /// The names of the passes before and after which the IR is dumped, to files
  /// under `dumpDirectory` or without one to standard error.
  std::vector<std::string> dumpedPasses;
  std::string dumpDirectory;
  /// Whether other instrumentation looks at the IR around the pass of this
  /// name. Otherwise, around a skipped pass it may see a later pass's result.
  std::function<bool(StringRef)> isObserved;
  /// A second cache that is only read, with or without a `directory`.
  std::string sharedDirectory{};
};

/// What became of one pass of a pipeline, over all the ops that it ran on.
struct PassStatistics {
  std::string name;
  /// Executions skipped, or rerun only to verify them.
  uint64_t hits = 0;
  uint64_t misses = 0;
  double seconds = 0;
  /// Why it missed, as against the last run with the same label.
  std::string reason;
};

/// Any thread may call this, and several pass managers may share one.
class PassCache {
public:
  explicit PassCache(PassCacheOptions options);
  PassCache(const PassCache &) = delete;
  PassCache &operator=(const PassCache &) = delete;
  /// Brings the directory back within its size limit.
  ~PassCache();

  /// Caches each later run of `pm`, which must not move or outlive this. A run
  /// takes the context's one action handler, and is not cached if that is in
  /// use. `shape` opens a PassContext for each run. Runs with one `label` are
  /// compared with each other to explain misses.
  void attach(PassManager &pm, PassIds ids, RuntimeShape shape = {},
              StringRef label = "");

  /// Caches work that is not a pass. `inputs` must cover everything that `make`
  /// reads, except the code of this process; without it `make` always runs.
  FailureOr<std::string> memoize(StringRef name, std::optional<Digest> inputs,
                                 Location loc,
                                 function_ref<FailureOr<std::string>()> make);

  /// Waits for other processes that hold the same `work`, so that those which
  /// start together do it once.
  Store::Lock lock(const Digest &work);

  /// The passes of all finished runs, in order.
  std::vector<PassStatistics> getStatistics() const;
  /// `hits` and `misses`, and the same for each of the `passes`.
  llvm::json::Value getReport() const;
  /// Prints a line for each pass that missed.
  void explainMisses(raw_ostream &os) const;

private:
  friend class CacheInstrumentation;

  PassCacheOptions options;
  std::optional<Store> store;
  mutable std::mutex mutex;
  std::vector<PassStatistics> statistics;
};

/// Hashes `op` and all that is in it, except for what its file locations say.
/// Gives nothing if it uses a value from outside.
std::optional<Digest> hashOperation(Operation *op);

} // namespace mlir::baton

#endif // BATON_PASSCACHE_PASSCACHE_H
