/* Compiles a model through the compiler's C interface. */

#include "baton-c/Compiler.h"

#include <stdio.h>

static void print(MlirStringRef text, void *user) {
  fwrite(text.data, 1, text.length, user);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  batonRegisterDialects(registry);
  batonRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  MlirModule module = mlirModuleCreateParseFromFile(
      context, mlirStringRefCreateFromCString(argv[1]));
  MlirStringRef flag = mlirStringRefCreateFromCString("--stages=2");
  BatonCompileOptions options =
      batonCompileOptionsParse(1, &flag, print, stderr);
  BatonPassCache cache = batonPassCacheCreate(mlirStringRefCreate("", 0));
  return mlirLogicalResultIsFailure(batonCompile(
      module, mlirStringRefCreateFromCString(argv[2]), options, cache));
}
