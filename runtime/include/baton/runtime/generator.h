/* Generates tokens from an artefact that baton.Generator has saved. */

#ifndef BATON_RUNTIME_GENERATOR_H
#define BATON_RUNTIME_GENERATOR_H

#include "baton/runtime/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may use it. With a communicator, all ranks make the same
 * calls, and all get every token. */
typedef struct BatonGeneratorData *BatonGenerator;

/* Zero gives each its default. Members may be added at the end. */
typedef struct {
  /* By default as many as the generator's max_length leaves. */
  int64_t maxNewTokens;
  /* By default the likeliest token is taken, and the next three do nothing. */
  double temperature;
  int64_t topK;
  double topP;
  uint64_t seed;
  /* These end a sequence too, as the model's own do unless they are ignored. */
  const int64_t *endTokens;
  size_t endTokenCount;
  int ignoresModelsEndTokens;
} BatonPromptOptions;

enum {
  BATON_SEQUENCE_GOES_ON,
  BATON_SEQUENCE_END_TOKEN,
  BATON_SEQUENCE_LENGTH,
  /* The logits held a NaN or had no finite largest, so the token is -1. */
  BATON_SEQUENCE_NO_TOKEN
};

typedef struct {
  uint64_t request;
  int64_t token;
  int64_t ending;
} BatonNewToken;

/* `options` are those of a program, and may be null. */
BATON_API BatonError batonGeneratorLoadSized(size_t optionsBytes,
                                             const char *artefact,
                                             const BatonProgramOptions *options,
                                             BatonGenerator *generator);
#define batonGeneratorLoad(...)                                                \
  batonGeneratorLoadSized(sizeof(BatonProgramOptions), __VA_ARGS__)
BATON_API void batonGeneratorDestroy(BatonGenerator generator);

/* Copies a prompt, which joins the others at a later step. One that is refused
 * leaves the others as they were. `options` may be null. */
BATON_API BatonError batonGeneratorAddSized(size_t optionsBytes,
                                            BatonGenerator generator,
                                            const int64_t *tokens, size_t count,
                                            const BatonPromptOptions *options,
                                            uint64_t *request);
#define batonGeneratorAdd(...)                                                 \
  batonGeneratorAddSized(sizeof(BatonPromptOptions), __VA_ARGS__)
/* The request gives no more tokens. */
BATON_API void batonGeneratorCancel(BatonGenerator generator, uint64_t request);
/* Whether every request has ended. */
BATON_API int batonGeneratorIsIdle(BatonGenerator generator);

/* Waits for one step, and gives its new tokens, which may be none. They last
 * until the next step. A failure ends every request, and new ones may follow.
 */
BATON_API BatonError batonGeneratorStep(BatonGenerator generator,
                                        const BatonNewToken **tokens,
                                        size_t *count);

#ifdef __cplusplus
}
#endif

#endif /* BATON_RUNTIME_GENERATOR_H */
