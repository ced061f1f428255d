// The flags of a compile, which baton-compile and the C interface share.

#include "baton/Driver/Flags.h"
#include "baton/Dialect/Program.h"
#include "llvm/Support/Regex.h"

#include <set>

using namespace mlir;
using namespace mlir::baton;

constexpr size_t kMaxVariants = 64;

ArrayRef<Flag> mlir::baton::getCompileFlags() {
  static constexpr auto kFlags = std::to_array<Flag>(
      {{"stages", "S", "Pipeline stages (default: the program's, else 1)"},
       {"width", "W", "Ranks per stage (default: the program's, else 1)"},
       {"ranks", "N",
        "Choose the stages, the width and the micro-batches for so many ranks"},
       {"shard", "PATTERN=D",
        "Split the weights that match along D, or keep them whole"},
       {"split-rows", "auto|always|never",
        "Share out the rows between a stage's products (default: auto)"},
       {"microbatches", "M|auto",
        "Micro-batches; need not divide the batch (default: 1)"},
       {"chain", "N",
        "Micro-batches that take turns at yields (default: 2, or up to 8 if "
        "Baton "
        "splits the weights)"},
       {"schedule", "NAME", "The active yield schedule (default: default)"},
       {"chain-streams", "shared|member",
        "On a GPU, one stream for a chain (default) or one for each member"},
       {"prefetch", "D",
        "Post receives so many micro-batches ahead (default: a wave)"},
       {"no-overlap", "", "Wait for each transfer as early as cannot deadlock"},
       {"batch", "I:D", "The batch is dimension D of input I (default: 0:0)"},
       {"entry", "NAME",
        "The function to run (default: the only public one, else main or "
        "forward)"},
       {"device", "host|cuda", "Where to compute (default: host)"},
       {"cuda-arch", "sm_XX", "The oldest GPU to run on (default: sm_80)"},
       {"tf32", "", "Let a GPU round the factors of f32 GEMMs to TF32"},
       {"target-cpu", "NAME", "The CPU to compile for (default: this one)"},
       {"quantize", "int8|int4",
        "Store the weights of products in so many bits (default: as they are)"},
       {"link", "LIB",
        "A library that defines the program's external functions"},
       {"specialize", "N,...",
        "For a ? batch, add a variant for each of these sizes"},
       {"memory-budget", "200M", "Device memory per rank (default: no limit)"},
       {"profile", "F.json",
        "The machine or cluster to plan for (default: this machine)"},
       {"timeline", "F.svg", "Draw the predicted schedule"},
       {"report", "F.json",
        "Write the plan, its launches and predicted time, and the cache's "
        "hits"}});
  return kFlags;
}

namespace {
/// Keeps the first complaint.
class FlagReader {
public:
  explicit FlagReader(const FlagValues &values) : values(values) {}

  bool has(StringRef name) const { return values.contains(name); }
  std::vector<std::string> getAll(StringRef name) const {
    return values.lookup(name);
  }
  std::string get(StringRef name, StringRef otherwise = "") const {
    return has(name) ? getAll(name).back() : otherwise.str();
  }

  void require(bool holds, const Twine &otherwise) {
    if (!holds && complaint.empty())
      complaint = otherwise.str();
  }
  void expect(bool holds, StringRef name, const Twine &wanted) {
    require(holds,
            "--" + name + " takes " + wanted + ", not '" + get(name) + "'");
  }
  template <typename Number>
  void readNumber(StringRef name, Number &number, int64_t least, int64_t most) {
    if (has(name))
      expect(!StringRef(get(name)).getAsInteger(10, number) &&
                 number >= least && number <= most,
             name, "from " + Twine(least) + " to " + Twine(most));
  }
  /// Whether the flag has the second of its two values.
  bool chooses(StringRef name, StringRef first, StringRef second) {
    std::string value = get(name, first);
    expect(value == first || value == second, name, first + " or " + second);
    return value == second;
  }

  std::string takeComplaint() { return std::move(complaint); }

private:
  const FlagValues &values;
  std::string complaint;
};
} // namespace

static void readSchedule(FlagReader &flags, CompileOptions &options,
                         PlanningOptions &planning) {
  // The passes state the limits of these, with the program's place.
  for (auto [name, number] :
       {std::pair{"stages", &options.stages}, {"width", &options.width}})
    flags.readNumber(name, *number, 1, UINT32_MAX);
  flags.readNumber("ranks", planning.ranks, 1, kMaxStages);
  uint64_t given =
      uint64_t{std::max(options.stages, 1U)} * std::max(options.width, 1U);
  flags.require(planning.ranks % given == 0,
                "--ranks " + Twine(planning.ranks) +
                    " is not a multiple of --stages times --width");
  options.shard = flags.getAll("shard");
  if (std::string rows = flags.get("split-rows", "auto"); rows != "auto") {
    flags.expect(rows == "always" || rows == "never", "split-rows",
                 "auto, always or never");
    options.splitsRows = rows == "always";
  }
  bool plans =
      flags.get("microbatches", flags.has("ranks") ? "auto" : "") == "auto";
  flags.expect(plans || (!StringRef(flags.get("microbatches", "1"))
                              .getAsInteger(10, options.microbatches) &&
                         options.microbatches > 0),
               "microbatches", "auto or a number that is at least 1");
  planning.choosesMicrobatches = plans;
  planning.choosesChain = plans && !flags.has("chain");
  planning.lengthensChain =
      !plans && !flags.has("chain") && !flags.has("memory-budget");
  planning.choosesPrefetch = plans && !flags.has("prefetch");
  SchedulePassOptions &scheduling = options.scheduling;
  flags.readNumber("chain", scheduling.chain, 1, kMaxChain);
  flags.readNumber("prefetch", scheduling.prefetch, 0, kMaxChain);
  scheduling.schedule = flags.get("schedule", scheduling.schedule);
  scheduling.memberStreams = flags.chooses("chain-streams", "shared", "member");
  scheduling.overlap = !flags.has("no-overlap");
}

static void readTarget(FlagReader &flags, CompileOptions &options) {
  bool isCuda = flags.chooses("device", "host", "cuda");
  options.device = isCuda ? Device::Cuda : Device::Host;
  options.tf32 = flags.has("tf32");
  flags.require(isCuda || !(options.tf32 || flags.has("cuda-arch")),
                "--cuda-arch and --tf32 need --device cuda");
  options.cudaArch = flags.get("cuda-arch", options.cudaArch);
  flags.expect(
      llvm::Regex("^sm_([89]|1[0-9])[0-9][af]?$").match(options.cudaArch),
      "cuda-arch", "sm_80 or later");
  options.targetCpu = flags.get("target-cpu");
  if (flags.has("quantize"))
    options.weightBits = flags.chooses("quantize", "int8", "int4") ? 4 : 8;
  options.libraries = flags.getAll("link");
  if (flags.has("memory-budget")) {
    options.memoryBudget =
        Store::parseSize(flags.get("memory-budget")).value_or(0);
    flags.expect(options.memoryBudget > 0, "memory-budget",
                 "a size, such as 200M");
  }
}

static void readVariants(FlagReader &flags, CompileOptions &options) {
  std::set<int32_t> sizes;
  bool areNumbers = true;
  for (const std::string &list : flags.getAll("specialize"))
    for (StringRef text : llvm::split(list, ',')) {
      int32_t size = 0;
      areNumbers &= !text.getAsInteger(10, size) && size > 0;
      sizes.insert(size);
    }
  flags.require(areNumbers && sizes.size() <= kMaxVariants,
                "--specialize takes up to " + Twine(kMaxVariants) +
                    " batch sizes, each from 1 to " + Twine(INT32_MAX));
  options.specialize.assign(sizes.begin(), sizes.end());
}

std::string mlir::baton::applyFlags(const FlagValues &values,
                                    CompileOptions &options,
                                    PlanningOptions &planning) {
  FlagReader flags(values);
  options.entry = flags.get("entry");
  options.batch = flags.get("batch", options.batch);
  flags.expect(llvm::Regex("^[0-9]{1,9}:[0-9]{1,9}$").match(options.batch),
               "batch", "INPUT:DIMENSION, such as 0:1");
  readSchedule(flags, options, planning);
  readTarget(flags, options);
  readVariants(flags, options);
  planning.profile = flags.get("profile");
  planning.timeline = flags.get("timeline");
  planning.report = flags.get("report");
  return flags.takeComplaint();
}
