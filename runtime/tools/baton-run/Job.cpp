// One invocation of baton-run, from the model to the results.

#include "Job.h"
#include "Progress.h"
#include "core/Collectives.h"
#include "core/Error.h"
#include "core/Inputs.h"
#include "host/HostDevice.h"
#include "host/Neighbours.h"
#include "host/RankThreads.h"
#include "host/ThreadTransport.h"

#include <algorithm>
#include <unistd.h>

using namespace baton;
namespace fs = std::filesystem;

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

fs::path Job::compileIfSource() {
  std::error_code error;
  if (options.model != "-" && !fs::exists(options.model, error))
    throw Error(Status::InvalidInput, options.model,
                ": cannot read the model: ",
                error ? error.message() : "No such file or directory");
  if (!fs::is_directory(options.model, error)) {
    statistics = temporary.emplace(options).getStatistics();
    return temporary->getPath();
  }
  return options.model;
}

void Job::loadArtefact(const fs::path &path) {
  artefact = std::make_unique<Artefact>(path);
  const Manifest &manifest = artefact->getManifest();
  for (const std::string &flag : options.compileFlags)
    if (path == options.model && flag != "--no-cache" &&
        !flag.starts_with("--cache-") && flag != "--device=" + manifest.device)
      throw Error(Status::WrongUsage, options.model,
                  " is already compiled, so ", flag,
                  " cannot apply; give it to baton-compile");
  gpus.resize(manifest.countRanks());
  gpuTransports.resize(gpus.size());
}

static const Manifest::Port *findParam(const Manifest &manifest) {
  for (const auto *functions : {&manifest.stages, &manifest.prepare})
    for (const Manifest::Function &function : *functions)
      for (const Manifest::Port &port : function.arguments)
        if (port.source == Manifest::Port::Source::Param)
          return &port;
  return nullptr;
}

void Job::loadInputs() {
  const Manifest &manifest = artefact->getManifest();
  size_t each = manifest.inputs.size();
  size_t count = options.streams && each > 0
                     ? std::max<size_t>(options.inputs.size() / each, 1)
                     : 1;
  if (!options.randomInputs && options.inputs.size() != count * each) {
    std::string types;
    for (const TensorType &type : manifest.inputs)
      types += concat(types.empty() ? " (" : ", ", type.getName());
    throw Error(Status::InvalidInput, options.model, ": the program takes ",
                manifest.inputs.size(),
                manifest.inputs.size() == 1 ? " input" : " inputs", types,
                types.empty() ? "" : ")", ", but was given ",
                options.inputs.size(),
                "; pass --input once for each, or --random-inputs");
  }
  if (const Manifest::Port *param = findParam(manifest);
      param && options.weights.empty())
    throw Error(Status::InvalidInput, options.model,
                ": the program's weights, such as '", param->name,
                "', are missing; pass --weights");
  for (auto paths = options.inputs.begin(); batches.size() < count;
       paths += options.randomInputs ? 0 : static_cast<ptrdiff_t>(each))
    batches.push_back(
        options.randomInputs
            ? makeRandomInputs(manifest, options.randomSize)
            : readInputs(manifest,
                         {paths, paths + static_cast<ptrdiff_t>(each)}));
  bool areAlike = std::ranges::all_of(batches, [&](const auto &inputs) {
    return std::ranges::equal(inputs, batches[0], {}, &Tensor::type,
                              &Tensor::type);
  });
  // A GPU rehearses one shape.
  if (!areAlike && manifest.device != "host")
    throw Error(Status::InvalidInput, options.model,
                ": on a GPU, the batches of a stream must have the same "
                "shapes; pad them, or run the others apart");
  if (!options.profile.empty())
    profile = loadProfile(options, manifest);
  if (std::unique_ptr<Artefact> variant =
          areAlike ? artefact->loadVariant(batches[0]) : nullptr)
    artefact = std::move(variant);
}

/// Processes read their own files, which need not be the same ones.
void Job::checkAgreement(Transport &transport) const {
  const Manifest &manifest = artefact->getManifest();
  std::string plan =
      concat(manifest.describePlan(), ", ", options.repeat.value_or(0),
             " repeats, ", options.captures.empty() ? "" : "captures, ",
             options.streams ? "a stream of " : "", "inputs");
  for (const std::vector<Tensor> &inputs : batches)
    for (const Tensor &input : inputs)
      plan += " " + input.type.getName();
  Collectives(transport).agreeOn(plan, options.model);
}

void Job::runAsRank(Transport &transport) {
  Collectives group(transport);
  fs::path path;
  group.together([&] {
    if (transport.getRank() == 0)
      path = compileIfSource();
  });
  // A rank on another host cannot see what rank 0 compiled.
  path = group.broadcast(temporary ? fs::absolute(path).string() : "");
  group.together([&] {
    std::error_code error;
    loadArtefact(fs::exists(path, error) ? path : compileIfSource());
    const Manifest &manifest = artefact->getManifest();
    if (int ranks = manifest.countRanks(); ranks != transport.getSize())
      throw Error(Status::WrongUsage, options.model, ": the mesh has ", ranks,
                  ranks == 1 ? " rank" : " ranks", ", but mpirun started ",
                  transport.getSize(), "; use mpirun -n ", ranks,
                  manifest.width > 1 ? ""
                                     : concat(", or compile with --stages ",
                                              transport.getSize()));
    loadInputs();
  });
  checkAgreement(transport);
  runRank(transport);
}

void Job::runOnThreads() {
  loadArtefact(compileIfSource());
  loadInputs();
  std::vector<std::unique_ptr<Transport>> transports =
      makeThreadTransports(artefact->getManifest().countRanks());
  // A rank in an endless loop never sees that another has failed.
  std::optional<Watchdog> watchdog;
  runRankThreads(
      transports, [&](Transport &transport) { runRank(transport); },
      [&](const std::exception &cause) {
        watchdog.emplace(kGrace, describeFailure(cause.what()));
      });
}

Transport &Job::openGpu(Transport &transport, int localRank) {
  int rank = transport.getRank();
  Collectives(transport).together([&] {
    gpus[rank] = loadCudaDevice(
        {*artefact, rank, localRank, options.timeout, getPluginDirectory()});
  });
  gpuTransports[rank] = gpus[rank]->connect(transport);
  return *gpuTransports[rank];
}

/// Ranks on rank 0's host share its clock. The others take this moment.
static Clock::time_point agreeOnOrigin(Collectives &group) {
  bool sameHost = group.broadcast(getHostName()) == getHostName();
  std::string ticks =
      group.broadcast(concat(Clock::now().time_since_epoch().count()));
  return sameHost ? Clock::time_point(Clock::duration(std::stoll(ticks)))
                  : Clock::now();
}

static OffloadOptions getOffloadOptions(const Options &options) {
  if (options.captures.empty())
    return {options.pinnedPool, {}};
  // Where the file is to go has room for it, unless that is another host's.
  std::error_code error;
  fs::path directory = fs::absolute(options.captures, error).parent_path();
  if (access(directory.c_str(), W_OK) != 0 ||
      fs::is_other(options.captures, error))
    directory = ScratchFile::getDefaultDirectory();
  return {options.pinnedPool, directory};
}

/// A stream's runs overlap, so rank 0 learns only when all of them have ended.
void Job::measureRuns(Transport &transport, Rank &rank,
                      Measurements &measurements) {
  const Manifest &manifest = artefact->getManifest();
  std::vector<std::vector<Tensor>> shards;
  shards.reserve(batches.size());
  for (const std::vector<Tensor> &inputs : batches)
    shards.push_back(shardInputs(manifest, inputs, transport.getRank()));
  int64_t repeats = options.repeat.value_or(1);
  int64_t runs = repeats * std::ssize(batches) + options.repeat.has_value();
  Progress progress(
      transport.getRank() == 0, [&, count = measurements.microbatches] {
        int64_t done = std::min(rank.getProgress(), runs * count - 1);
        return concat("run ", done / count + 1, " of ", runs, ", micro-batch ",
                      done % count + 1, " of ", count);
      });
  Collectives group(transport, options.timeout);
  if (options.repeat) {
    group.broadcast("");
    rank.run(shards[0]);
    group.gather("");
  }
  if (options.streams)
    measurements.streamed.emplace();
  bool traces = !options.trace.empty() || !options.timeline.empty();
  int64_t together = options.streams ? repeats : 1;
  Trace trace;
  Clock::time_point origin;
  for (int64_t repeat = 0; repeat < repeats;) {
    if (repeat + together == repeats)
      origin = agreeOnOrigin(group);
    Clock::time_point start = Clock::now();
    group.broadcast("");
    for (int64_t end = repeat + together; repeat < end; ++repeat)
      for (const std::vector<Tensor> &inputs : shards) {
        rank.run(inputs, traces && end == repeats ? &trace : nullptr);
        if (options.streams && repeat + 1 == repeats)
          measurements.streamed->add(
              rank, manifest.stages[transport.getRank() / manifest.width]);
      }
    group.gather("");
    measurements.runSeconds.insert(measurements.runSeconds.end(), together,
                                   getSecondsSince(start) /
                                       static_cast<double>(together));
  }
  measurements.batches = batches.size();
  measurements.traceEvents =
      std::move(trace).toEvents(transport.getRank(), origin);
}

void Job::runRank(Transport &host) {
  const Manifest &manifest = artefact->getManifest();
  bool onGpu = manifest.device == "cuda";
  Transport &transport = onGpu ? openGpu(host, findLocalRank(host)) : host;
  bool isFirst = transport.getRank() == 0;
  std::vector<Tensor> shards =
      shardInputs(manifest, batches[0], host.getRank());
  Measurements measurements;
  measurements.compile = statistics;
  measurements.variant = artefact->getVariant();
  measurements.microbatches = Rank::countMicrobatches(manifest, shards);
  measurements.threads =
      onGpu ? 1 : options.threads.value_or(shareCores(transport));

  std::unique_ptr<HostDevice> device;
  std::unique_ptr<Checkpoint> params;
  std::unique_ptr<Rank> rank;
  {
    Progress progress(isFirst, [] { return "loading weights"; });
    Clock::time_point start = Clock::now();
    Collectives(transport).together([&] {
      device = std::make_unique<HostDevice>(measurements.threads);
      if (!options.weights.empty())
        params = std::make_unique<Checkpoint>(options.weights);
      rank = std::make_unique<Rank>(
          *artefact, *device, gpus[host.getRank()].get(), transport,
          params.get(), options.timeout, getOffloadOptions(options));
      rank->rehearse(shards);
    });
    measurements.loadSeconds = getSecondsSince(start);
  }
  // Everything is mapped, so nothing is left behind however the run ends.
  if (isFirst || !host.isOneProcess())
    temporary.reset();

  try {
    measureRuns(transport, *rank, measurements);
    // Only now, since measuring the machine would disturb the runs.
    if (isFirst && !options.report.empty())
      measurements.predictedSeconds =
          predictSeconds(manifest, shards, measurements.threads,
                         profile ? *profile : loadProfile(options, manifest));
    deliverResults(options, manifest, transport, *rank, measurements);
  } catch (...) {
    transport.abort();
    throw;
  }
}
