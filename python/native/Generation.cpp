// A program's generator, as Python drives it.

#include "Generation.h"
#include "Interpreter.h"
#include "Program.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

using namespace baton;
using namespace baton::python;

using Tokens = std::vector<std::tuple<uint64_t, int32_t, int>>;

/// It stops by a rule that is the same in every process.
static Tokens advance(Program &program, int64_t steps) {
  Generator &generator = program.getGenerator();
  Tokens tokens;
  for (bool hasEnded = false; !hasEnded && steps-- > 0 && !generator.isIdle();)
    for (auto [request, token, ending] : generator.step()) {
      tokens.emplace_back(request, token, static_cast<int>(ending));
      hasEnded |= ending != Ending::None;
    }
  return tokens;
}

static nb::dict describeCounts(Program &program) {
  const Generator::Counts &counts = program.getGenerator().getCounts();
  const Scheduler &scheduler = program.getGenerator().getScheduler();
  nb::dict all;
  all["prefill_seconds"] = counts.prefillSeconds;
  all["decode_seconds"] = counts.decodeSeconds;
  all["prefill_tokens"] = counts.prefillTokens;
  all["decode_tokens"] = counts.decodeTokens;
  all["shared_tokens"] = scheduler.sharedTokens;
  all["steps"] = counts.steps;
  all["pages"] = scheduler.getCache().countAll();
  all["used_pages"] = scheduler.getCache().countUsed();
  all["peak_pages"] = scheduler.peakPages;
  return all;
}

void python::defineGenerator(nb::module_ &module) {
  module.def("add_prompt", [](Program &program,
                              const std::vector<int64_t> &tokens,
                              int64_t maxNewTokens, double temperature,
                              int64_t topK, double topP, uint64_t seed,
                              const std::vector<int64_t> &endTokens) {
    return program.getGenerator().add(
        {tokens, maxNewTokens, {temperature, topK, topP, seed}, endTokens});
  });
  module.def("cancel_prompt", [](Program &program, uint64_t request) {
    program.getGenerator().cancel(request);
  });
  module.def("begin_generating", &Program::beginGenerating);
  module.def("advance", &advance, nb::call_guard<nb::gil_scoped_release>());
  module.def(
      "drain",
      [](Program &program) {
        while (!program.getGenerator().isIdle())
          program.getGenerator().step();
      },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("count_steps", &describeCounts);
}
