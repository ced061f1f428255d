/* Uses a program, a ring, a channel and an offloader. Each options struct is
 * followed by bytes that a runtime must not take for newer members. */

#include "baton/runtime/chain.h"
#include "baton/runtime/channel.h"
#include "baton/runtime/offload.h"
#include "baton/runtime/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(BatonError error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", batonErrorGetMessage(error));
  exit(1);
}

static void *makeOptions(size_t bytes) {
  static _Alignas(16) char room[1024];
  memset(room, 0xff, sizeof room);
  return memset(room, 0, bytes);
}

static BatonError takeTurns(size_t member, void *context) {
  (void)context;
  printf(" %zu", member);
  batonYield(NULL);
  printf(" %td", batonGetMember());
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  static float x[4 * 32], y[4 * 32];
  for (int i = 0; i < 4 * 32; ++i)
    x[i] = (float)i / 128;
  int64_t shape[] = {4, 32};
  DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};

  BatonProgramOptions *loading = makeOptions(sizeof *loading);
  loading->weights = argv[2];
  loading->threads = 1;
  BatonProgram program;
  DLTensor output;
  check(batonProgramLoad(argv[1], loading, &program));
  check(batonProgramBindInput(program, 0, &input));
  check(batonProgramRun(program, NULL));
  check(batonProgramGetOutput(program, 0, &output));
  printf("last %.7f\n", ((float *)output.data)[127]);
  batonProgramDestroy(program);

  BatonRingOptions *turning = makeOptions(sizeof *turning);
  turning->members = 2;
  BatonRing ring;
  check(batonRingCreate(turning, &ring));
  printf("turns");
  check(batonRingRun(ring, takeTurns, NULL, 2));
  batonRingDestroy(ring);

  BatonChannel ends[2];
  BatonView from = {x, 4, 2, shape, NULL}, to = {y, 4, 2, shape, NULL};
  check(batonChannelCreate(0, &ends[0]));
  check(batonChannelCreate(0, &ends[1]));
  check(batonChannelSetUpThreads(ends, 2));
  check(batonChannelSend(ends[0], &from, NULL, NULL));
  check(batonChannelReceive(ends[1], &to, NULL));
  printf("\nreceived %g\n", y[64]);
  batonChannelDestroy(ends[0]);
  batonChannelDestroy(ends[1]);

  BatonOffloaderOptions *copying = makeOptions(sizeof *copying);
  copying->poolBytes = 4096;
  BatonOffloader offloader;
  BatonOffloadTicket ticket;
  BatonNamedTensor named = {"x", from, 0, 0, NULL};
  check(batonOffloaderCreate(copying, &offloader));
  check(batonOffload(offloader, &named, 1, NULL, &ticket));
  check(batonOffloadTicketGet(ticket, "x", &to));
  printf("offloaded %g\n", ((float *)to.data)[32]);
  batonOffloadTicketDestroy(ticket);
  batonOffloaderDestroy(offloader);
  return 0;
}
