/* Generates from an artefact, through a refusal and a failure, and prints the
 * tokens. */

#include "baton/runtime/generator.h"

#include <stdio.h>

enum { kRequests = 8, kMostTokens = 32 };

static int report(BatonError error) {
  if (error)
    printf("error: %s\n", batonErrorGetMessage(error));
  batonErrorDestroy(error);
  return error != NULL;
}

static uint64_t add(BatonGenerator generator, int64_t first, size_t count,
                    int64_t most) {
  int64_t prompt[200];
  for (size_t i = 0; i < count; ++i)
    prompt[i] = i == 0 ? first : 0;
  BatonPromptOptions options = {.maxNewTokens = most};
  uint64_t request = 0;
  report(batonGeneratorAdd(generator, prompt, count, &options, &request));
  return request;
}

static void finish(BatonGenerator generator) {
  int64_t tokens[kRequests][kMostTokens], counts[kRequests] = {0};
  while (!batonGeneratorIsIdle(generator)) {
    const BatonNewToken *made = NULL;
    size_t count = 0;
    report(batonGeneratorStep(generator, &made, &count));
    for (size_t i = 0; i < count; ++i)
      tokens[made[i].request][counts[made[i].request]++] = made[i].token;
  }
  for (int request = 0; request < kRequests; ++request) {
    for (int64_t i = 0; i < counts[request]; ++i)
      printf("%d ", (int)tokens[request][i]);
    if (counts[request] > 0)
      printf("for request %d\n", request);
  }
}

int main(int argc, char **argv) {
  BatonGenerator generator = NULL;
  if (argc != 2 || report(batonGeneratorLoad(argv[1], NULL, &generator)))
    return 1;
  add(generator, 1, 1, 4);
  add(generator, 99, 1, 4);
  add(generator, 3, 150, 0);
  batonGeneratorCancel(generator, add(generator, 2, 2, 4));
  add(generator, 2, 20, 3);
  finish(generator);
  add(generator, 1, 3, 9);
  add(generator, 15, 1, 4);
  finish(generator);
  add(generator, 1, 3, 2);
  finish(generator);
  batonGeneratorDestroy(generator);
  return 0;
}
