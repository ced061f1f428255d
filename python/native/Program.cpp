// A loaded artefact, as Python runs it.

#include "Program.h"
#include "Interpreter.h"
#include "common/Error.h"
#include "common/Json.h"
#include "session/Inputs.h"
#include "session/Prediction.h"

#include <cstring>

using namespace baton;
using namespace baton::python;
using Source = Manifest::Port::Source;

/// Every run on the host is traced, however long it loops.
constexpr size_t kMaxSpans = 1 << 18;

void Ranks::endGenerator() {
  if (process != getpid())
    (void)generator.release();
  std::optional<nb::gil_scoped_release> released;
  if (generator && PyGILState_Check())
    released.emplace();
  generator.reset();
}

void Ranks::close() {
  endGenerator();
  // A forked child has none of the threads that the session would wait for.
  if (process != getpid())
    (void)session.release();
  std::optional<nb::gil_scoped_release> released;
  if (PyGILState_Check())
    released.emplace();
  session.reset();
}

Session &Ranks::get() const {
  if (process != getpid())
    throw Error(Status::WrongUsage,
                "a program does not survive a fork; load it in the child, or "
                "start the child with 'spawn'");
  if (!session)
    throw Error(Status::WrongUsage, "the program has been closed");
  return *session;
}

static Entry &load(Session &session, const std::string &path,
                   const std::string &name, int64_t batch) {
  return session.load(name, [&] {
    auto general = std::make_unique<Artefact>(path);
    std::unique_ptr<Artefact> variant = general->loadVariant(batch);
    return variant ? std::move(variant) : std::move(general);
  });
}

Program::Program(std::shared_ptr<Ranks> given, const std::string &artefact,
                 const std::string &name, int64_t batch)
    : ranks(std::move(given)),
      entry(&load(ranks->get(), artefact, name, batch)),
      manifest(entry->getManifest()),
      traces(entry->ranks.size(), Trace(kMaxSpans)) {
  inputs.resize(manifest.inputs.size());
  targets.resize(manifest.outputs.size());
  variant = entry->artefact->getVariant();
}

TensorType Program::getInputType(size_t input) const {
  return getWholeType(manifest.inputs[input], manifest.inputShards[input],
                      manifest.width);
}

std::optional<int> Program::findGpu(Source source, size_t index) const {
  // Results reach the other processes through the host, and shards are cut and
  // joined there.
  if (source == Source::Output ? ranks->job != nullptr
                               : manifest.inputShards[index].has_value())
    return std::nullopt;
  std::set<int> gpus;
  for (LocalRank &local : getEntry().ranks) {
    const Manifest::Function &stage = getRank(local).getStage();
    const Accelerator *gpu = local.getPart(entry->index).gpu.get();
    for (const Manifest::Port &port :
         source == Source::Input ? stage.arguments : stage.results)
      if (port.source == source && port.index == index)
        gpus.insert(gpu && !port.shard ? gpu->getOrdinal() : -1);
  }
  if (gpus.size() != 1 || *gpus.begin() < 0)
    return std::nullopt;
  return *gpus.begin();
}

std::optional<int> Program::getFirstGpu() const {
  const Accelerator *gpu = getEntry().ranks[0].getPart(entry->index).gpu.get();
  return gpu ? std::optional(gpu->getOrdinal()) : std::nullopt;
}

void Program::waitOrCancel(Run &run, const std::function<void()> &meanwhile) {
  Session &session = ranks->get();
  try {
    meanwhile();
    while (!session.waitFor(run, kSignalInterval))
      checkSignals();
  } catch (const nb::python_error &) {
    session.cancel(run);
    throw;
  }
  session.wait(run);
}

void Program::run(std::optional<void *> stream, bool isTraced,
                  const std::function<void()> &meanwhile) {
  Session &session = ranks->get();
  last.reset();
  std::ranges::for_each(traces, &Trace::clear);
  std::vector<Tensor> shards;
  start = Clock::now();
  Run &run = session.submit(*entry, [&] {
    Request request{inputs, targets, stream,
                    std::span(traces).first(isTraced ? traces.size() : 0)};
    // Results reach the other processes through the host.
    request.leavesOutputsOnGpus = leavesOutputsOnGpus && !ranks->job;
    if (ranks->job && manifest.width > 1) {
      checkSizesAgree(manifest, inputs, {&entry->name, 1});
      request.inputs = shards = shardInputs(manifest, inputs, ranks->job->rank);
      request.targets = {};
    }
    return request;
  });
  std::shared_ptr<Run> held(&run, [owner = ranks](Run *done) {
    if (owner->process == getpid() && owner->session)
      owner->session->release(*done);
  });
  waitOrCancel(run, meanwhile);
  seconds = std::chrono::duration<double>(run.getEnd() - start).count();
  last = std::move(held);
}

Generator &Program::getGenerator() {
  Entry &own = getEntry();
  if (!ranks->generator)
    ranks->generator = std::make_unique<Generator>(own);
  return *ranks->generator;
}

void Program::beginGenerating() {
  constexpr int64_t kTracedSteps = 16;
  Generator &generator = getGenerator();
  generator.clearCounts();
  // A step in flight may still write to the traces. On a GPU they cost too
  // much.
  if (!generator.isIdle() || getFirstGpu())
    return;
  std::ranges::for_each(traces, &Trace::clear);
  generator.trace(traces, kTracedSteps);
  start = Clock::now();
}

static void copyInto(const Tensor &destination, const Tensor &source) {
  if (destination.data != source.data && source.type.getBytes() > 0)
    std::memcpy(destination.data.get(), source.data.get(),
                source.type.getBytes());
}

/// Gives every process the whole of an output, in memory that is not the run's.
Tensor Program::share(const Manifest::Port &port, int firstRank) {
  Job &job = *ranks->job;
  const std::optional<Tensor> &target = targets[port.index];
  Tensor whole = target.value_or(Tensor{manifest.outputs[port.index], {}});
  int parts = port.shard ? manifest.width : 1;
  for (int index = 0; index < parts; ++index) {
    bool isOwn = job.rank == firstRank + index;
    Tensor part = isOwn       ? *last->getOutput(port.index)
                  : parts > 1 ? Tensor{whole.type, {}}
                              : whole;
    job.broadcast(firstRank + index, part);
    if (!isOwn && parts == 1 && !target)
      return part;
    TensorType type = getWholeType(part.type, port.shard, parts);
    if (!whole.data)
      whole = Tensor::allocate(type);
    if (whole.type != type)
      throw Error(Status::RunFailure,
                  "the ranks differ on the shape of output ", port.index);
    parts > 1 ? putShard(whole, *port.shard, index, parts, part.data.get())
              : copyInto(whole, part);
  }
  return whole;
}

std::vector<std::optional<Tensor>> Program::takeOutputs() {
  std::vector<std::optional<Tensor>> outputs(targets.size());
  for (int stage = 0; stage < std::ssize(manifest.stages); ++stage)
    for (const Manifest::Port &port : manifest.stages[stage].results) {
      std::optional<Tensor> &output = outputs[port.index];
      if (ranks->job) {
        output = share(port, stage * manifest.width);
      } else if (!targets[port.index]) {
        output = *last->getOutput(port.index);
        output->data = {last, output->data.get()};
      }
      if (targets[port.index])
        output.reset();
    }
  last.reset();
  return outputs;
}

std::vector<Program::Capture> Program::readCaptures() const {
  std::vector<Capture> all;
  for (LocalRank &local : getEntry().ranks) {
    Rank &rank = getRank(local);
    const Captures *captures = rank.getServices().transport
                                   ? rank.getOffloader().getCaptures()
                                   : nullptr;
    if (!captures)
      continue;
    for (const auto &[key, region] : captures->list()) {
      Tensor tensor = Tensor::allocate(region->type);
      captures->getFile().read(region->offset, tensor.data.get(),
                               tensor.type.getBytes());
      all.push_back({rank.getServices().number, key, std::move(tensor)});
    }
  }
  return all;
}

std::vector<Program::Capture> Program::gatherCaptures() const {
  std::vector<Capture> own = readCaptures(), all;
  if (!ranks->job)
    return own;
  Json list = Json::array();
  for (const auto &[rank, key, tensor] : own)
    list.push_back({key, tensor.type.element.getName(), tensor.type.shape});
  std::vector<std::string> lists = ranks->job->gather(toText(list));
  auto next = own.begin();
  for (int rank = 0; rank < ranks->job->size; ++rank)
    for (const Json &each : Json::parse(lists[rank])) {
      TensorType type{*ElementType::parse(each[1].get<std::string>()), each[2]};
      all.push_back(rank == ranks->job->rank
                        ? *next++
                        : Capture{rank, each[0], {type, {}}});
      ranks->job->broadcast(rank, all.back().tensor);
    }
  return all;
}

std::vector<TimelineSpan> Program::getSpans() const {
  using Category = Trace::Category;
  using Lane = TimelineSpan::Lane;
  const std::map<Category, Lane> lanes = {
      {Category::Compute, Lane::Compute},
      {Category::Send, Lane::Send},
      {Category::Recv, Lane::Recv},
      {Category::Collective, Lane::Collective},
      {Category::Copy, Lane::Copy}};
  auto since = [&](Clock::time_point time) {
    return std::chrono::duration<double>(time - start).count();
  };
  std::vector<TimelineSpan> spans;
  for (size_t i = 0; i < traces.size(); ++i)
    for (const Trace::Span &span : traces[i].getSpans())
      if (auto lane = lanes.find(span.category); lane != lanes.end())
        spans.push_back({getRank(getEntry().ranks[i]).getServices().number,
                         lane->second, span.microbatch, since(span.begin),
                         since(span.end)});
  return spans;
}

std::vector<std::pair<size_t, size_t>> Program::getPeakBytes() const {
  std::vector<std::pair<size_t, size_t>> peaks;
  for (LocalRank &local : getEntry().ranks) {
    Rank &rank = getRank(local);
    peaks.emplace_back(
        rank.getPeakBytes(),
        rank.getServices().transport ? rank.getOffloader().getPeakBytes() : 0);
  }
  return peaks;
}

std::string_view Program::getTransportName() const {
  LocalRank &local = getEntry().ranks[0];
  const Transport *own = getRank(local).getServices().transport;
  return (own ? *own : local.getTransport()).getName();
}

std::vector<Tensor> Program::describeShards() const {
  std::vector<Tensor> shards;
  for (const Tensor &input : inputs) {
    ShardDim dim = manifest.inputShards[shards.size()];
    Tensor &shard = shards.emplace_back(Tensor{input.type, {}});
    if (dim)
      shard.type.shape[*dim] /= manifest.width;
  }
  return shards;
}

int64_t Program::countMicrobatches() const {
  return Rank::countMicrobatches(manifest, describeShards());
}

std::optional<double> Program::predict(const Profile &profile) const {
  return predictSeconds(manifest, describeShards(), getThreads(), profile);
}
