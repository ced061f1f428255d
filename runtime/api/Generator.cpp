// The generators of the C interface.

#include "baton/runtime/generator.h"
#include "api/Boundary.h"
#include "api/Program.h"
#include "generate/Generator.h"

using namespace baton;

struct BatonGeneratorData {
  explicit BatonGeneratorData(BatonProgram loaded)
      : program(loaded, batonProgramDestroy), generator(getEntry(loaded)) {}

  std::unique_ptr<BatonProgramData, void (*)(BatonProgram)> program;
  Generator generator;
  std::vector<BatonNewToken> tokens;
};

BatonError batonGeneratorLoadSized(size_t optionsBytes, const char *artefact,
                                   const BatonProgramOptions *options,
                                   BatonGenerator *generator) {
  if (!generator)
    return batonErrorCreate(
        "batonGeneratorLoad needs a place for the generator");
  BatonProgram program = nullptr;
  if (BatonError error =
          batonProgramLoadSized(optionsBytes, artefact, options, &program))
    return error;
  return guard([&] { *generator = new BatonGeneratorData(program); });
}

void batonGeneratorDestroy(BatonGenerator generator) { delete generator; }

BatonError batonGeneratorAddSized(size_t optionsBytes, BatonGenerator generator,
                                  const int64_t *tokens, size_t count,
                                  const BatonPromptOptions *given,
                                  uint64_t *request) {
  return guard([&] {
    BatonPromptOptions options = readOptions(given, optionsBytes);
    require(generator && request && (tokens || count == 0) &&
                (options.endTokens || options.endTokenCount == 0),
            "batonGeneratorAdd needs a generator, the tokens, and a place for "
            "the request");
    std::vector<int64_t> ends(options.endTokens,
                              options.endTokens + options.endTokenCount);
    const std::vector<int64_t> &own =
        getEntry(generator->program.get()).getManifest().decoder->endTokens;
    if (!options.ignoresModelsEndTokens)
      ends.insert(ends.end(), own.begin(), own.end());
    *request = generator->generator.add(
        {{tokens, count},
         options.maxNewTokens == 0 ? INT64_MAX : options.maxNewTokens,
         {options.temperature, options.topK,
          options.topP == 0 ? 1 : options.topP, options.seed},
         ends});
  });
}

void batonGeneratorCancel(BatonGenerator generator, uint64_t request) {
  if (generator)
    generator->generator.cancel(request);
}

int batonGeneratorIsIdle(BatonGenerator generator) {
  return !generator || generator->generator.isIdle();
}

BatonError batonGeneratorStep(BatonGenerator generator,
                              const BatonNewToken **tokens, size_t *count) {
  return guard([&] {
    require(generator && tokens && count,
            "batonGeneratorStep needs a generator, and places for its answer");
    *count = 0;
    generator->tokens.clear();
    for (auto [request, token, ending] : generator->generator.step())
      generator->tokens.push_back(
          {request, token, static_cast<int64_t>(ending)});
    *tokens = generator->tokens.data();
    *count = generator->tokens.size();
  });
}
