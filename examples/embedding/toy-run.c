/* Runs an artefact on this program's own arrays, with its own kernel. */

#include "baton/runtime/program.h"
#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>

static void check(BatonError error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", batonErrorGetMessage(error));
  batonErrorDestroy(error);
  exit(1);
}

int main(int argc, char **argv) {
  BatonExternal kernel = {"toy_erf", toy_erf, NULL};
  BatonProgramOptions options = {.externals = &kernel, .externalCount = 1};
  BatonProgram program = NULL;
  check(batonProgramLoad(argc == 2 ? argv[1] : NULL, &options, &program));

  float x[8] = {0, 0.25f, 0.5f, 1, -0.25f, -0.5f, -1, 2}, y[8];
  int64_t shape[] = {2, 4};
  DLTensor tensor = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  check(batonProgramBindInput(program, 0, &tensor));
  tensor.data = y;
  check(batonProgramBindOutput(program, 0, &tensor));
  check(batonProgramRun(program, NULL));
  for (int i = 0; i < 8; ++i)
    printf("%.4f ", y[i]);
  printf("\n");
  batonProgramDestroy(program);
  return 0;
}
