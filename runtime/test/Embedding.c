/* Runs an artefact on good, bad and good indices, and prints what it gets. */

#include "baton/runtime/program.h"

#include <stdio.h>

static int report(BatonError error) {
  if (error)
    printf("error: %s\n", batonErrorGetMessage(error));
  batonErrorDestroy(error);
  return error != NULL;
}

static void print(const DLTensor *output) {
  for (int64_t i = 0; i < output->shape[0]; ++i)
    printf("%g ", ((const float *)output->data)[i]);
  printf("\n");
}

/* The same, with all in flight at once, and a fourth that is cancelled. */
static void submitAll(BatonProgram program, DLTensor input) {
  int64_t indices[4][4] = {{0, 1, 2, 0}, {0, 1, 2, 99}, {0, 1, 2, 1}, {0}};
  BatonRunTicket tickets[4] = {NULL};
  for (int run = 0; run < 4; ++run) {
    input.data = indices[run];
    report(batonProgramBindInput(program, 0, &input));
    report(batonProgramSubmit(program, NULL, &tickets[run]));
  }
  batonRunTicketCancel(tickets[3]);
  for (int run = 0; run < 4; ++run) {
    DLTensor output;
    if (run < 3 && !report(batonRunTicketGetOutput(tickets[run], 0, &output)))
      print(&output);
    batonRunTicketDestroy(tickets[run]);
  }
}

int main(int argc, char **argv) {
  BatonProgram program = NULL;
  if (argc != 2 || report(batonProgramLoad(argv[1], NULL, &program)))
    return 1;
  report(batonProgramRun(program, NULL));
  int64_t rows = 4, indices[4] = {2, 1, 0};
  DLTensor input = {indices, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &rows, NULL, 0};
  report(batonProgramBindInput(program, 0, &input));
  const int64_t lasts[] = {0, 99, 1};
  for (int run = 0; run < 3; ++run) {
    indices[3] = lasts[run];
    DLTensor output;
    if (report(batonProgramRun(program, NULL)) ||
        report(batonProgramGetOutput(program, 0, &output)))
      continue;
    print(&output);
  }
  submitAll(program, input);
  batonProgramDestroy(program);
  return 0;
}
