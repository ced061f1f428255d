/* Drives the compiler's C interface, and prints what happens. */

#include "baton-c/Compiler.h"
#include "mlir-c/Diagnostics.h"

#include <stdio.h>

static MlirStringRef text(const char *string) {
  return mlirStringRefCreateFromCString(string);
}

static void print(MlirStringRef part, void *unused) {
  printf("%.*s", (int)part.length, part.data);
}

static MlirLogicalResult printDiagnostic(MlirDiagnostic diagnostic,
                                         void *unused) {
  mlirDiagnosticPrint(diagnostic, print, unused);
  printf("\n");
  return mlirLogicalResultSuccess();
}

static BatonCompileOptions parseFlags(const char *first, const char *second) {
  MlirStringRef flags[] = {text(first), text(second)};
  BatonCompileOptions options = batonCompileOptionsParse(2, flags, print, NULL);
  if (batonCompileOptionsIsNull(options))
    printf(": refused\n");
  return options;
}

static MlirModule parseModel(MlirContext context) {
  return mlirModuleCreateParse(
      context, text("func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
                    "  %a = arith.addf %x, %x : tensor<4xf32>\n"
                    "  %b = baton.cut %a : tensor<4xf32>\n"
                    "  %y = arith.mulf %b, %x : tensor<4xf32>\n"
                    "  return %y : tensor<4xf32>\n"
                    "}"));
}

/* Without options, the passes are those of `pipeline`. */
static void runCached(MlirContext context, BatonCompileOptions options,
                      const char *pipeline, const char *directory) {
  MlirModule module = parseModel(context);
  BatonPassCache cache = batonPassCacheCreate(text(directory));
  MlirPassManager pm =
      mlirPassManagerCreateOnOperation(context, text("builtin.module"));
  if (batonCompileOptionsIsNull(options))
    mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(pm),
                                 text(pipeline), print, NULL);
  else
    batonBuildPipeline(mlirPassManagerGetAsOpPassManager(pm), options);
  batonPassCacheAttach(cache, pm, text(pipeline));
  MlirOperation op = mlirModuleGetOperation(module);
  bool ran = mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(pm, op));
  printf("ran %d, hits %d, misses %d, mesh ", ran,
         batonPassCacheGetHits(cache) > 0, batonPassCacheGetMisses(cache) > 0);
  mlirAttributePrint(mlirOperationGetAttributeByName(op, text("baton.mesh")),
                     print, NULL);
  printf("\n");
  mlirPassManagerDestroy(pm);
  batonPassCacheDestroy(cache);
  mlirModuleDestroy(module);
}

static void compile(MlirContext context, const char *flag,
                    const char *artefact) {
  MlirModule module = parseModel(context);
  BatonCompileOptions options = parseFlags("--microbatches=2", flag);
  MlirLogicalResult result =
      batonCompile(module, text(artefact), options, (BatonPassCache){NULL});
  printf("compiled %d, changed %d\n", mlirLogicalResultIsSuccess(result),
         mlirOperationGetNumAttributes(mlirModuleGetOperation(module)) > 0);
  batonCompileOptionsDestroy(options);
  mlirModuleDestroy(module);
}

/* Takes a cache directory, and the artefact to write. */
int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  batonRegisterDialects(registry);
  batonRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  mlirContextAttachDiagnosticHandler(context, printDiagnostic, NULL, NULL);
  print(mlirDialectHandleGetNamespace(mlirGetDialectHandle__baton__()), NULL);
  printf("\n");

  parseFlags("--stages=2", "--fast");
  parseFlags("--stages", "2");
  parseFlags("--stages=2", "--device=tpu");
  BatonCompileOptions options = parseFlags("--stages=3", "--no-overlap");
  for (int run = 0; run < 2; ++run)
    runCached(context, options, "", argv[1]);
  batonCompileOptionsDestroy(options);
  for (int run = 0; run < 2; ++run)
    runCached(context, (BatonCompileOptions){NULL}, "cse,baton-partition",
              argv[1]);
  compile(context, "--entry=missing", argv[2]);
  compile(context, "--stages=2", argv[2]);

  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
