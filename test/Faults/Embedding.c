/* Runs an artefact on good, bad and good indices, and prints what it gets. */

#include "baton/runtime/program.h"

#include <stdio.h>

static int report(BatonError error) {
  if (error)
    printf("error: %s\n", batonErrorGetMessage(error));
  batonErrorDestroy(error);
  return error != NULL;
}

int main(int argc, char **argv) {
  BatonProgram program = NULL;
  if (argc != 2 || report(batonProgramLoad(argv[1], NULL, 60, &program)))
    return 1;
  const int64_t lasts[] = {0, 99, 1};
  for (int run = 0; run < 3; ++run) {
    int64_t rows = 4, indices[4] = {2, 1, 0, lasts[run]};
    BatonView input = {indices, sizeof(int64_t), 1, &rows, NULL}, output;
    if (report(batonProgramRun(program, &input, 1)) ||
        report(batonProgramGetOutput(program, 0, &output)))
      continue;
    for (int64_t i = 0; i < output.sizes[0]; ++i)
      printf("%g ", ((const float *)output.data)[i]);
    printf("\n");
  }
  report(batonProgramRun(program, NULL, 0));
  batonProgramDestroy(program);
  return 0;
}
