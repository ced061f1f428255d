/* A C program whose chain passes tensors around an MPI communicator of its own.
 */

#include "baton/runtime/chain.h"
#include "baton/runtime/channel.h"

#include <mpi.h>
#include <stdio.h>

static int rank, size;

static BatonError passAround(size_t member, void *channel) {
  int64_t count = 2, stride = 2;
  int out[3] = {rank, -1, (int)member}, in[2] = {-1, -1};
  BatonView source = {out, sizeof(int), 1, &count, &stride};
  BatonView destination = {in, sizeof(int), 1, &count, NULL};
  BatonError error = batonChannelSend(channel, &source, NULL, NULL);
  error = error ? error : batonChannelPrefetch(channel, &destination, NULL);
  batonYield(NULL);
  error = error ? error : batonChannelTake(channel, NULL);
  if (!error && (in[0] != (rank + size - 1) % size || in[1] != (int)member))
    return batonErrorCreate("the wrong message arrived");
  return error;
}

int main(int argc, char **argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv,
                  argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
  MPI_Comm_rank(reversed, &rank);
  MPI_Comm_size(reversed, &size);

  BatonChannel channel = NULL;
  BatonRing ring = NULL;
  BatonRingOptions options = {.members = 3};
  BatonError error = batonChannelCreate(60, &channel);
  error =
      error ? error : batonChannelSetUpMpi(channel, (const void *)&reversed);
  error = error ? error : batonRingCreate(&options, &ring);
  void *contexts[3] = {channel, channel, channel};
  error = error ? error : batonRingRun(ring, passAround, contexts, 3);
  if (error) {
    fprintf(stderr, "%s\n", batonErrorGetMessage(error));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  batonRingDestroy(ring);
  batonChannelDestroy(channel);
  MPI_Comm_free(&reversed);
  return MPI_Finalize();
}
