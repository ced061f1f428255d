// Skips the passes of any pass manager whose results are already on disk.

#include "baton/PassCache/PassCache.h"
#include "Instrumentation.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::baton;
namespace json = llvm::json;

/// The holder of a lock may have been stopped.
constexpr double kLockSeconds = 120;

PassCache::PassCache(PassCacheOptions settings) : options(std::move(settings)) {
  if (!options.directory.empty() || !options.sharedDirectory.empty())
    store.emplace(options.directory, options.maxBytes, options.sharedDirectory);
}

PassCache::~PassCache() {
  if (store)
    store->enforceLimit();
}

void PassCache::attach(PassManager &pm, PassIds ids, RuntimeShape shape,
                       StringRef label) {
  pm.addInstrumentation(std::make_unique<CacheInstrumentation>(
      *this, pm, std::move(ids), shape, label));
  if (options.dumpedPasses.empty())
    return;
  auto isDumped = [this](Pass *pass, Operation *) {
    return llvm::is_contained(options.dumpedPasses, getPassName(*pass));
  };
  if (options.dumpDirectory.empty())
    pm.enableIRPrinting(isDumped, isDumped, /*printModuleScope=*/false,
                        /*printAfterOnlyOnChange=*/false);
  else
    pm.enableIRPrintingToFileTree(
        isDumped, isDumped, /*printModuleScope=*/false,
        /*printAfterOnlyOnChange=*/false, /*printAfterOnlyOnFailure=*/false,
        options.dumpDirectory +
            (shape ? "/shape-" + std::to_string(*shape) : ""));
}

FailureOr<std::string>
PassCache::memoize(StringRef name, std::optional<Digest> inputs, Location loc,
                   function_ref<FailureOr<std::string>()> make) {
  std::optional<Digest> key;
  if (std::optional<Digest> shared =
          store && inputs ? fingerprintSharedCode() : std::nullopt)
    key = Hasher()
              .add(*shared)
              .add(fingerprintAllCode())
              .add(name)
              .add(*inputs)
              .finish();
  std::optional<std::string> stored = key ? store->read(*key) : std::nullopt;
  auto start = std::chrono::steady_clock::now();
  FailureOr<std::string> result =
      stored && !options.verify ? FailureOr<std::string>(*stored) : make();
  std::chrono::duration<double> elapsed =
      std::chrono::steady_clock::now() - start;
  if (succeeded(result) && stored && *stored != *result) {
    store->remove(*key);
    return emitError(loc) << "the cached " << name
                          << " differs from making it again, and has been "
                             "removed unless it is in a shared cache";
  }
  if (succeeded(result) && key && !stored)
    store->write(*key, *result);

  std::scoped_lock lock(mutex);
  auto same = std::ranges::find(statistics, name, &PassStatistics::name);
  PassStatistics &work =
      same == statistics.end() ? statistics.emplace_back() : *same;
  work.name = name;
  ++(stored ? work.hits : work.misses);
  work.seconds += elapsed.count();
  work.reason = store ? "its input is new" : "the cache is off";
  return result;
}

Store::Lock PassCache::lock(const Digest &work) {
  return store ? store->lock(work, kLockSeconds) : nullptr;
}

std::vector<PassStatistics> PassCache::getStatistics() const {
  std::scoped_lock lock(mutex);
  return statistics;
}

json::Value PassCache::getReport() const {
  uint64_t hits = 0, misses = 0;
  json::Array passes;
  for (const PassStatistics &pass : getStatistics()) {
    hits += pass.hits;
    misses += pass.misses;
    json::Object described{{"name", json::fixUTF8(pass.name)},
                           {"hits", pass.hits},
                           {"misses", pass.misses},
                           {"seconds", pass.seconds}};
    if (pass.misses > 0)
      described["reason"] = pass.reason;
    passes.push_back(std::move(described));
  }
  return json::Object{
      {"hits", hits}, {"misses", misses}, {"passes", std::move(passes)}};
}

void PassCache::explainMisses(raw_ostream &os) const {
  for (const PassStatistics &pass : getStatistics())
    if (pass.misses > 0)
      os << "cache miss: " << pass.name << " (" << pass.misses << " of "
         << pass.hits + pass.misses << "): " << pass.reason << "\n";
}

std::optional<Digest> baton::hashOperation(Operation *op) {
  ConstantDigests constants;
  std::optional<Snapshot> snapshot = Snapshot::take(op, constants);
  if (!snapshot)
    return std::nullopt;
  return snapshot->content.digest;
}
