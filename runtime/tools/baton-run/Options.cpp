// baton-run's command line.

#include "Options.h"
#include "common/Error.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

using namespace baton;

constexpr std::string_view kHelp = R"(Usage: baton-run MODEL [flags]

Runs MODEL: an artefact, or an MLIR source that is compiled first. Ranks are
threads of this process, or under `mpirun -n RANKS` one process each.

  --input F.npy         Once per input, in order
  --random-inputs       Make seeded inputs instead
  --random-size N       The size of each `?` in those (default: 8)
  --weights F           A .safetensors file, a checkpoint's index.json, or a folder
  --output DIR          Write DIR/0.npy, DIR/1.npy, ... (default: print summaries)
  --threads T           Compute threads per rank (default: share out the cores)
  --repeat N            Run N times after one warm-up
  --stream              Take the inputs as successive batches, and keep the
                        pipeline full between them; batch B writes DIR/B/0.npy
  --timeout SECONDS     The longest that one wait may last (default: 300)
  --captures F          Write the offloaded keys to a .safetensors file
  --pinned-pool SIZE    The most that a rank's offloads hold (default: 1G)
  --trace F.json        Write the last run as Chrome trace events
  --timeline F.svg      Draw the last run
  --report F.json       Write times and memory
  --profile F.json      The machine to plan and predict for (default: this one)

With a source, these go to baton-compile, whose --help explains them:
  --stages S  --microbatches M  --batch I:D  --entry NAME  --target-cpu NAME
  --device host|cuda  --cuda-arch sm_XX  --tf32  --width W  --specialize N,...
  --chain N  --schedule NAME  --chain-streams KIND  --prefetch D  --no-overlap
  --cache-dir DIR  --no-cache  --cache-explain  --cache-verify
  --shared-cache-dir DIR
  --memory-budget SIZE  --link LIB  --quantize int8|int4  --ranks N
  --shard PATTERN=D  --split-rows auto|always|never

Exit status: 0 success, 1 invalid program or input, 2 wrong usage, 3 failure
while running.
)";

constexpr std::array<std::string_view, 21> kCompileFlags = {
    "--shared-cache-dir",
    "--shard",
    "--split-rows",
    "--chain",
    "--schedule",
    "--chain-streams",
    "--prefetch",
    "--specialize",
    "--cache-dir",
    "--stages",
    "--microbatches",
    "--batch",
    "--entry",
    "--target-cpu",
    "--device",
    "--width",
    "--ranks",
    "--cuda-arch",
    "--memory-budget",
    "--link",
    "--quantize"};

template <typename... Parts>
static Error wrongUsage(const Parts &...parts) {
  return Error(Status::WrongUsage, parts..., "; see baton-run --help");
}

template <typename Number>
static Number parseNumber(const std::string &flag, const std::string &text,
                          Number least, Number most) {
  Number number{};
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end ||
      !(number >= least && number <= most))
    throw wrongUsage(flag, " takes a number from ", least, " to ", most,
                     ", not '", text, "'");
  return number;
}

/// Such as 4096, 500M or 1.5G, in powers of 1024.
static size_t parseSize(const std::string &flag, const std::string &text) {
  constexpr std::string_view kUnits = "KMGT";
  double number = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, number);
  if (size_t unit = kUnits.find(static_cast<char>(*stop & ~0x20));
      unit != std::string_view::npos) {
    number = std::ldexp(number, 10 * static_cast<int>(unit + 1));
    ++stop;
  }
  bool isSensible = number >= 1 && number <= 0x1p44;
  if (error != std::errc() || stop != end || !isSensible)
    throw wrongUsage(flag, " takes a size of up to 16T, such as 200M, not '",
                     text, "'");
  return static_cast<size_t>(number);
}

/// Returns false if `flag` is not one that takes a value.
static bool setValue(Options &options, const std::string &flag,
                     const std::string &value) {
  if (std::ranges::count(kCompileFlags, flag) > 0)
    options.compileFlags.push_back(flag + "=" + value);
  else if (flag == "--input")
    options.inputs.push_back(value);
  else if (flag == "--weights")
    options.weights = value;
  else if (flag == "--output")
    options.output = value;
  else if (flag == "--captures")
    options.captures = value;
  else if (flag == "--pinned-pool")
    options.pinnedPool = parseSize(flag, value);
  else if (flag == "--trace")
    options.trace = value;
  else if (flag == "--timeline")
    options.timeline = value;
  else if (flag == "--profile")
    options.profile = value;
  else if (flag == "--report")
    options.report = value;
  else if (flag == "--random-size")
    options.randomSize = parseNumber<int64_t>(flag, value, 0, INT32_MAX);
  else if (flag == "--threads")
    options.threads = parseNumber<unsigned>(flag, value, 1, 4096);
  else if (flag == "--repeat")
    options.repeat = parseNumber<int64_t>(flag, value, 1, 10'000'000);
  else if (flag == "--timeout")
    options.timeout = std::chrono::duration_cast<Clock::duration>(
        std::chrono::duration<double>(parseNumber(flag, value, 0.001, 1e9)));
  else
    return false;
  return true;
}

Options Options::parse(std::span<char *> arguments) {
  Options options;
  for (size_t i = 0; i < arguments.size(); ++i) {
    std::string word = arguments[i];
    if (word == "--help" || word == "-h" || word == "--version") {
      options.information =
          word == "--version" ? "baton-run " BATON_VERSION "\n" : kHelp;
      return options;
    }
    if (word == "--random-inputs") {
      options.randomInputs = true;
    } else if (word == "--stream") {
      options.streams = true;
    } else if (word == "--no-cache" || word == "--tf32" ||
               word == "--no-overlap" || word == "--cache-explain" ||
               word == "--cache-verify") {
      options.compileFlags.push_back(word);
    } else if (!word.starts_with('-') || word == "-") {
      if (!options.model.empty())
        throw wrongUsage("there are two models, '", options.model, "' and '",
                         word, "'; each input needs its own --input");
      options.model = word;
    } else {
      size_t equals = word.find('=');
      std::string flag = word.substr(0, equals);
      std::string value;
      if (equals != std::string::npos)
        value = word.substr(equals + 1);
      else if (i + 1 < arguments.size() &&
               !std::string_view(arguments[i + 1]).starts_with("--"))
        value = arguments[++i];
      if (!setValue(options, flag, value))
        throw wrongUsage("unknown flag ", word);
      if (value.empty())
        throw wrongUsage(flag, " needs a value");
    }
  }
  if (options.model.empty())
    throw wrongUsage("no model is given");
  if (options.randomInputs && !options.inputs.empty())
    throw wrongUsage("--input and --random-inputs exclude each other");
  if (options.streams && !options.captures.empty())
    throw wrongUsage("--stream and --captures exclude each other");
  return options;
}
