// One invocation of baton-run, from the model to the results.

#include "Job.h"
#include "OutputPaths.h"
#include "Progress.h"
#include "common/Error.h"
#include "drivers/host/Neighbours.h"
#include "drivers/host/ThreadTransport.h"
#include "hal/Collectives.h"
#include "session/Inputs.h"
#include "session/Prediction.h"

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
    measurements.compile = temporary.emplace(options).getStatistics();
    return temporary->getPath();
  }
  return options.model;
}

void Job::loadArtefact(const fs::path &path) {
  artefact = std::make_unique<Artefact>(path);
  const Manifest &manifest = artefact->getManifest();
  // The Python package saves a model's weights there.
  if (std::error_code absent; options.weights.empty() &&
                              fs::exists(path / "params.safetensors", absent))
    options.weights = path / "params.safetensors";
  for (const std::string &flag : options.compileFlags)
    if (path == options.model && flag != "--no-cache" &&
        !flag.starts_with("--cache-") && !flag.starts_with("--shared-cache-") &&
        flag != "--device=" + manifest.device)
      throw Error(Status::WrongUsage, options.model,
                  " is already compiled, so ", flag,
                  " cannot apply; give it to baton-compile");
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
  if (auto params = manifest.listWeights(Manifest::Port::Source::Param);
      !params.empty() && options.weights.empty())
    throw Error(Status::InvalidInput, options.model,
                ": the program's weights, such as '", params[0]->name,
                "', are missing; pass --weights");
  checkOutputPaths(options, count, manifest.outputs.size());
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
void Job::checkAgreement(Transport &launcher) const {
  const Manifest &manifest = artefact->getManifest();
  std::string plan =
      concat(manifest.describePlan(), ", ", options.repeat.value_or(0),
             " repeats, ", options.captures.empty() ? "" : "captures, ",
             options.streams ? "a stream of " : "", "inputs");
  for (const std::vector<Tensor> &inputs : batches)
    for (const Tensor &input : inputs)
      plan += " " + input.type.getName();
  Collectives(launcher).agreeOn(plan, options.model);
}

void Job::openAsRank(Transport &launcher) {
  Collectives group(launcher);
  fs::path path;
  group.together([&] {
    if (launcher.getRank() == 0)
      path = compileIfSource();
  });
  // A rank on another host cannot see what rank 0 compiled.
  path = group.broadcast(temporary ? fs::absolute(path).string() : "");
  group.together([&] {
    std::error_code error;
    loadArtefact(fs::exists(path, error) ? path : compileIfSource());
    const Manifest &manifest = artefact->getManifest();
    if (int ranks = manifest.countRanks(); ranks != launcher.getSize())
      throw Error(Status::WrongUsage, options.model, ": the mesh has ", ranks,
                  ranks == 1 ? " rank" : " ranks", ", but mpirun started ",
                  launcher.getSize(), "; use mpirun -n ", ranks,
                  manifest.width > 1 ? ""
                                     : concat(", or compile with --stages ",
                                              launcher.getSize()));
    loadInputs();
  });
  checkAgreement(launcher);
  for (std::vector<Tensor> &inputs : batches)
    inputs = shardInputs(artefact->getManifest(), inputs, launcher.getRank());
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

static std::string describeCause(const std::exception_ptr &cause) {
  try {
    std::rethrow_exception(cause);
  } catch (const std::exception &error) {
    return describeFailure(error.what());
  }
}

Entry &Job::startSession(Transport *launcher) {
  session.emplace(SessionSettings{
      .pluginDirectory = getPluginDirectory(),
      .weights = options.weights,
      .timeout = options.timeout,
      .threads = options.threads.value_or(0),
      .offloads = getOffloadOptions(options),
      .launcher = launcher,
      .onFailure = [this, launcher](const std::exception_ptr &cause) {
        if (!launcher)
          watchdog.emplace(kGrace, describeCause(cause));
      }});
  Progress progress(!launcher || launcher->getRank() == 0,
                    [] { return "loading weights"; });
  Clock::time_point start = Clock::now();
  Entry &entry =
      session->load(options.model, [&] { return std::move(artefact); });
  if (entry.getManifest().device != "host")
    session->run(entry, [&] {
      return Request{.inputs = batches[0], .isRehearsal = true};
    });
  measurements.loadSeconds = getSecondsSince(start);
  return entry;
}

/// The outputs stay with their ranks. Those of a stream's last pass are saved.
void Job::runBatches(Entry &entry, int64_t repeats, std::span<Trace> traces,
                     bool areLast) {
  if (!options.streams || !areLast) {
    session->run(entry, [&] {
      return Request{.inputs = batches[0], .traces = traces, .consume = &leave};
    });
    return;
  }
  // Waiting for many at once keeps this thread off the ranks' cores.
  constexpr size_t kRunsPerWait = 128;
  std::deque<Run *> runs;
  auto retire = [&](size_t count) {
    session->wait(*runs[count - 1]);
    for (; count-- > 0; runs.pop_front())
      session->release(*runs.front());
  };
  for (int64_t repeat = 1; repeat <= repeats; ++repeat) {
    if (repeat > 1 && entry.getManifest().hasState)
      session->resetState();
    for (const std::vector<Tensor> &inputs : batches) {
      if (runs.size() == 2 * kRunsPerWait)
        retire(kRunsPerWait);
      runs.push_back(&session->submit(entry, [&] {
        return Request{.inputs = inputs,
                       .traces = traces,
                       .consume = repeat == repeats ? &save : &leave};
      }));
    }
  }
  retire(runs.size());
}

/// A stream's runs overlap, so only the end of the last is known.
void Job::measureRuns(Entry &entry, Transport &processes) {
  int64_t repeats = options.repeat.value_or(1);
  int64_t runs = repeats * std::ssize(batches) + options.repeat.has_value();
  const Rank &first = *entry.ranks[0].getPart(entry.index).rank;
  Progress progress(
      processes.getRank() == 0, [&, count = measurements.microbatches] {
        int64_t done = std::min(first.getProgress(), runs * count - 1);
        return concat("run ", done / count + 1, " of ", runs, ", micro-batch ",
                      done % count + 1, " of ", count);
      });
  Collectives group(processes, options.timeout);
  if (options.repeat) {
    group.broadcast("");
    runBatches(entry, 1, {}, /*areLast=*/false);
    group.gather("");
  }
  for (Measurements::OfRank &rank : measurements.ranks)
    if (options.streams)
      rank.streamed.emplace();
  bool isTraced = !options.trace.empty() || !options.timeline.empty();
  int64_t together = options.streams ? repeats : 1;
  Clock::time_point origin;
  for (int64_t done = together; done <= repeats; done += together) {
    // A repeat is the same run again, and so gives the same outputs.
    if (options.repeat && entry.getManifest().hasState)
      session->resetState();
    if (done == repeats)
      origin = agreeOnOrigin(group);
    Clock::time_point start = Clock::now();
    group.broadcast("");
    runBatches(entry, together,
               std::span(traces).first(
                   isTraced && done == repeats ? traces.size() : 0),
               done == repeats);
    group.gather("");
    measurements.runSeconds.insert(measurements.runSeconds.end(), together,
                                   getSecondsSince(start) /
                                       static_cast<double>(together));
  }
  for (size_t i = 0; i < traces.size(); ++i)
    measurements.ranks[i].traceEvents = std::move(traces[i]).toEvents(
        entry.ranks[i].getTransport().getRank(), origin);
}

void Job::run(Transport *launcher) {
  if (launcher) {
    openAsRank(*launcher);
  } else {
    loadArtefact(compileIfSource());
    loadInputs();
  }
  measurements.variant = artefact->getVariant();
  Entry &entry = startSession(launcher);
  // Everything is mapped, so nothing is left behind however the run ends.
  temporary.reset();
  const Manifest &manifest = entry.getManifest();
  std::vector<Tensor> shards =
      launcher ? batches[0] : shardInputs(manifest, batches[0], 0);
  measurements.microbatches = Rank::countMicrobatches(manifest, shards);
  measurements.threads = entry.ranks[0].getThreads();
  measurements.batches = batches.size();
  measurements.ranks.resize(entry.ranks.size());
  traces.resize(entry.ranks.size());
  try {
    measureRuns(entry, launcher ? *launcher : *makeThreadTransports(1)[0]);
    // Only now, since measuring the machine would disturb the runs.
    if (!options.report.empty() && (!launcher || launcher->getRank() == 0))
      measurements.predictedSeconds =
          predictSeconds(manifest, shards, measurements.threads,
                         profile ? *profile : loadProfile(options, manifest));
  } catch (...) {
    if (launcher)
      launcher->abort();
    throw;
  }
  session->onEachRank([&](size_t index) {
    Rank &rank = *entry.ranks[index].getPart(entry.index).rank;
    deliverResults(options, manifest, *rank.getServices().transport, rank,
                   measurements, measurements.ranks[index]);
  });
}
