// Baton's compiler in C.

#include "baton-c/Compiler.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Driver/Flags.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Registration.h"
#include "mlir/InitAllPasses.h"

using namespace mlir;
using namespace mlir::baton;

namespace {
struct Options {
  CompileOptions compile;
  PlanningOptions planning;
};

struct Cache {
  std::string directory;
  PassCache passes;
};
} // namespace

DEFINE_C_API_PTR_METHODS(BatonCompileOptions, Options)
DEFINE_C_API_PTR_METHODS(BatonPassCache, Cache)
MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Baton, baton, BatonDialect)

void batonRegisterDialects(MlirDialectRegistry registry) {
  registerDialects(*unwrap(registry));
}

void batonRegisterPasses() {
  static std::once_flag once;
  std::call_once(once, [] {
    registerAllPasses();
    registerPasses();
  });
}

static std::string parseFlags(ArrayRef<MlirStringRef> words, Options &options) {
  FlagValues values;
  for (MlirStringRef given : words) {
    StringRef word = unwrap(given);
    bool isFlag = word.consume_front("--");
    auto [name, value] = word.split('=');
    const Flag *flag = llvm::find_if(
        getCompileFlags(), [&](const Flag &own) { return own.name == name; });
    if (!isFlag || flag == getCompileFlags().end())
      return ("'" + unwrap(given) + "' is not a flag of a compile").str();
    if (flag->valueName.empty() == word.contains('='))
      return ("write '" + unwrap(given) + "' as --" + name +
              (flag->valueName.empty() ? "" : "=") + flag->valueName)
          .str();
    values[name].push_back(value.str());
  }
  return applyFlags(values, options.compile, options.planning);
}

BatonCompileOptions batonCompileOptionsParse(intptr_t count,
                                             const MlirStringRef *flags,
                                             MlirStringCallback onError,
                                             void *userData) {
  auto options = std::make_unique<Options>();
  std::string complaint = parseFlags(ArrayRef(flags, count), *options);
  if (complaint.empty())
    return wrap(options.release());
  if (onError)
    onError(wrap(StringRef(complaint)), userData);
  return {nullptr};
}

void batonCompileOptionsDestroy(BatonCompileOptions options) {
  delete unwrap(options);
}

void batonBuildPipeline(MlirOpPassManager pm, BatonCompileOptions options) {
  buildPipeline(*unwrap(pm), unwrap(options)->compile);
}

BatonPassCache batonPassCacheCreate(MlirStringRef directory) {
  PassCacheOptions options;
  options.directory = unwrap(directory);
  options.maxBytes = Store::getDefaultMaxBytes().value_or(options.maxBytes);
  return wrap(new Cache{options.directory, PassCache(options)});
}

void batonPassCacheDestroy(BatonPassCache cache) { delete unwrap(cache); }

void batonPassCacheAttach(BatonPassCache cache, MlirPassManager pm,
                          MlirStringRef pipeline) {
  PassManager &manager = *unwrap(pm);
  unwrap(cache)->passes.attach(
      manager, pipeline.length == 0
                   ? PassIds::fromOptions(manager)
                   : PassIds::fromText(manager, unwrap(pipeline)));
}

static uint64_t addUp(BatonPassCache cache, uint64_t PassStatistics::*count) {
  uint64_t total = 0;
  for (const PassStatistics &pass : unwrap(cache)->passes.getStatistics())
    total += pass.*count;
  return total;
}

uint64_t batonPassCacheGetHits(BatonPassCache cache) {
  return addUp(cache, &PassStatistics::hits);
}

uint64_t batonPassCacheGetMisses(BatonPassCache cache) {
  return addUp(cache, &PassStatistics::misses);
}

MlirLogicalResult batonCompile(MlirModule module, MlirStringRef artefact,
                               BatonCompileOptions options,
                               BatonPassCache cache) {
  Cache none{"", PassCache({})};
  Cache &used = cache.ptr ? *unwrap(cache) : none;
  PlanningOptions planning = unwrap(options)->planning;
  planning.profileDirectory = used.directory;
  planning.storesProfile = !used.directory.empty();
  return wrap(compileModule(unwrap(module), unwrap(artefact),
                            unwrap(options)->compile, planning, used.passes));
}
