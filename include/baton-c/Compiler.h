/* Baton's compiler in C, on the handles of MLIR's C interface. */

#ifndef BATON_C_COMPILER_H
#define BATON_C_COMPILER_H

#include "mlir-c/IR.h"
#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Baton, baton);

/* Adds Baton's dialect, and every upstream dialect and extension. */
MLIR_CAPI_EXPORTED void batonRegisterDialects(MlirDialectRegistry registry);
/* Registers Baton's passes and pipelines, and upstream's, by name. */
MLIR_CAPI_EXPORTED void batonRegisterPasses(void);

typedef struct {
  void *ptr;
} BatonCompileOptions;

/* Takes baton-compile's flags, other than those of the cache and of dumps, each
 * as `--name=value` or `--name`. If one is wrong, gives null and calls
 * `onError` with the reason. */
MLIR_CAPI_EXPORTED BatonCompileOptions
batonCompileOptionsParse(intptr_t count, const MlirStringRef *flags,
                         MlirStringCallback onError, void *userData);
MLIR_CAPI_EXPORTED void batonCompileOptionsDestroy(BatonCompileOptions options);
static inline bool batonCompileOptionsIsNull(BatonCompileOptions options) {
  return !options.ptr;
}

/* Adds the passes from a model to the LLVM dialect. Only batonCompile plans, so
 * here `--microbatches=auto` is 1. */
MLIR_CAPI_EXPORTED void batonBuildPipeline(MlirOpPassManager pm,
                                           BatonCompileOptions options);

/* Any thread may use a cache, and several pass managers may share one. */
typedef struct {
  void *ptr;
} BatonPassCache;

/* With an empty `directory`, passes are only counted. */
MLIR_CAPI_EXPORTED BatonPassCache batonPassCacheCreate(MlirStringRef directory);
MLIR_CAPI_EXPORTED void batonPassCacheDestroy(BatonPassCache cache);

/* Caches each later run of `pm`, which has all its passes and must not outlive
 * the cache. `pipeline` is the text that it was parsed from. If that is empty,
 * the caller promises that each pass's options say all there is to it, as they
 * do after batonBuildPipeline. */
MLIR_CAPI_EXPORTED void batonPassCacheAttach(BatonPassCache cache,
                                             MlirPassManager pm,
                                             MlirStringRef pipeline);
/* Pass executions skipped and run so far. */
MLIR_CAPI_EXPORTED uint64_t batonPassCacheGetHits(BatonPassCache cache);
MLIR_CAPI_EXPORTED uint64_t batonPassCacheGetMisses(BatonPassCache cache);

/* Writes an artefact, and leaves `module` as it is. Diagnostics go to the
 * handlers of its context. The cache's `ptr` may be null. */
MLIR_CAPI_EXPORTED MlirLogicalResult batonCompile(MlirModule module,
                                                  MlirStringRef artefact,
                                                  BatonCompileOptions options,
                                                  BatonPassCache cache);

#ifdef __cplusplus
}
#endif

#endif /* BATON_C_COMPILER_H */
