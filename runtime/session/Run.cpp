// One run of an entry: its tensors, and what each rank does with them.

#include "session/Run.h"
#include "common/Error.h"
#include "session/Inputs.h"
#include "session/Session.h"

#include <algorithm>
#include <bit>
#include <utility>

using namespace baton;

constexpr uintptr_t kLegacyStream = 1;

static bool overlap(const Tensor &a, const Tensor &b) {
  auto begin = [](const Tensor &t) {
    return reinterpret_cast<uintptr_t>(t.data.get());
  };
  return a.data && b.data &&
         std::max(begin(a), begin(b)) < std::min(begin(a) + a.type.getBytes(),
                                                 begin(b) + b.type.getBytes());
}

/// Whether one of `targets` shares memory with another tensor of `request`.
static bool writesOver(std::span<const std::optional<Tensor>> targets,
                       const Request &request) {
  for (const std::optional<Tensor> &target : targets) {
    for (const Tensor &input : request.inputs)
      if (target && overlap(*target, input))
        return true;
    for (const std::optional<Tensor> &other : request.targets)
      if (target && other && &other != &target && overlap(*target, *other))
        return true;
  }
  return false;
}

void Entry::check(const Request &request) const {
  const Manifest &manifest = getManifest();
  checkSizesAgree(manifest, request.inputs, {&name, 1}, holdsWholeTensors());
  if (writesOver(request.targets, request))
    throw Error(Status::WrongUsage,
                "an output shares memory with an input or another output; bind "
                "it to memory of its own");
  for (LocalRank &local : ranks) {
    const LocalRank::Part &part = local.getPart(index);
    int rank = part.rank->getServices().number;
    auto check = [&](const Tensor &tensor, std::string_view role,
                     const Manifest::Port &port, ShardDim shard) {
      if (!tensor.data && tensor.type.getBytes() > 0)
        throw Error(Status::WrongUsage, role, " ", port.index,
                    " has no data, but rank ", rank, " uses it");
      if (!tensor.gpu)
        return;
      if (!part.gpu || part.gpu->getOrdinal() != tensor.gpu)
        throw Error(Status::WrongUsage, role, " ", port.index, " is on GPU ",
                    *tensor.gpu, ", but rank ", rank,
                    ", which uses it, is not; bind a tensor on the host");
      if (shard && holdsWholeTensors())
        throw Error(Status::WrongUsage, role, " ", port.index,
                    " is sharded among threads, so it must be on the host");
    };
    const Manifest::Function &stage = part.rank->getStage();
    for (const Manifest::Port &port : stage.arguments)
      if (port.source == Manifest::Port::Source::Input)
        check(request.inputs[port.index], "input", port,
              manifest.inputShards[port.index]);
    if (request.targets.empty() ||
        (holdsWholeTensors() && rank % manifest.width != 0))
      continue;
    for (const Manifest::Port &port : stage.results)
      if (const std::optional<Tensor> &target = request.targets[port.index])
        check(*target, "output", port, port.shard);
  }
}

Run::Run(Entry &entry, bool keepsOutputs)
    : entry(entry), keepsOutputs(keepsOutputs),
      targets(entry.getManifest().outputs.size()), shares(entry.ranks.size()),
      joined(targets.size()), outputs(targets.size()) {}

bool Run::conflictsWith(const Request &other) const {
  return writesOver(targets, other) || writesOver(other.targets, request);
}

void Run::take(const Request &given) {
  inputs.assign(given.inputs.begin(), given.inputs.end());
  for (size_t i = 0; i < targets.size(); ++i)
    if (given.targets.empty())
      targets[i].reset();
    else
      targets[i] = given.targets[i];
  request = given;
  request.inputs = inputs;
  request.targets = targets;
  std::ranges::fill(outputs, nullptr);
}

std::byte *Run::Copy::resize(const TensorType &type) {
  tensor.type = type;
  words.resize(type.getBytes() / sizeof(uint64_t) + 1);
  tensor.pointAt(reinterpret_cast<std::byte *>(words.data()));
  return tensor.data.get();
}

void Run::shardInputs(Share &share, int rank) {
  const Manifest &manifest = entry.getManifest();
  share.inputs = inputs;
  share.shards.resize(inputs.size());
  int index = rank % manifest.width;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ShardDim dim = manifest.inputShards[i];
    Tensor &part = share.inputs[i];
    if (dim)
      part.type.shape[*dim] /= manifest.width;
    if (!dim || !part.data || part.gpu)
      continue;
    if (*dim == 0) {
      part.pointAt(part.data.get() + index * part.type.getBytes());
      continue;
    }
    part.pointAt(share.shards[i].resize(part.type));
    getShard(inputs[i], *dim, index, manifest.width, part.data.get());
  }
}

void Run::execute(size_t index) {
  entry.session.throwIfBroken();
  entry.session.throwIfStateIsLost(entry);
  LocalRank &local = entry.ranks[index];
  LocalRank::Part &part = local.prepare(entry.index);
  Rank &rank = *part.rank;
  int number = rank.getServices().number;
  const std::vector<Manifest::Port> &ports = rank.getStage().results;
  Share &share = shares[index];
  share.ownResults.resize(ports.size());
  share.results =
      hasOwnResults() ? std::span(share.ownResults) : rank.getOwnResults();
  bool isWhole = entry.holdsWholeTensors();
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::optional<Tensor> &target = targets[ports[i].index];
    bool writes = !isWhole ||
                  (!ports[i].shard && number % entry.getManifest().width == 0);
    share.results[i].target = target && writes ? &*target : nullptr;
    share.results[i].staysOnGpu =
        part.gpu && request.leavesOutputsOnGpus && writes;
  }
  if (isWhole)
    shardInputs(share, number);
  Rank::Tensors tensors{isWhole ? share.inputs : inputs, share.results};

  if (part.gpu) {
    part.gpu->computeAfter(callersWork);
    if (index > 0 && request.stream &&
        std::bit_cast<uintptr_t>(*request.stream) == kLegacyStream)
      part.gpu->computeAfter(part.gpu->mark(*request.stream));
    local.rehearse(part, layout, tensors);
  }
  if (request.isRehearsal)
    return;
  // A file that has changed explains any other failure.
  auto checkFiles = [&] {
    part.weights->checkFiles();
    for (const Tensor &input : inputs)
      if (input.data.use_count() > 0)
        checkFileUnchanged(input.data.get());
  };
  try {
    rank.run(tensors,
             request.traces.empty() ? nullptr : &request.traces[index]);
  } catch (const Error &) {
    checkFiles();
    throw;
  }
  checkFiles();
  if (request.consume)
    (*request.consume)(index, rank);
}

const Tensor &Run::join(size_t firstRank, size_t result) {
  const Manifest &manifest = entry.getManifest();
  const Manifest::Port &port =
      manifest.stages[firstRank / manifest.width].results[result];
  const Tensor &first = shares[firstRank].results[result].whole;
  const std::optional<Tensor> &target = targets[port.index];
  Copy &own = joined[port.index];
  TensorType &type = own.tensor.type = first.type;
  type.shape[*port.shard] *= manifest.width;
  if (target && target->type != type)
    throw Error(Status::InvalidInput, "output ", port.index, " is ",
                type.getName(), ", but the tensor that is bound to it is ",
                target->type.getName());
  if (!target)
    own.resize(type);
  const Tensor &whole = target ? *target : own.tensor;
  for (int index = 0; index < manifest.width; ++index) {
    const Tensor &part = shares[firstRank + index].results[result].whole;
    if (part.type != first.type)
      throw Error(Status::WrongUsage,
                  "the shards of an output differ in shape");
    putShard(whole, *port.shard, index, manifest.width, part.data.get());
  }
  return whole;
}

void Run::conclude() {
  end = Clock::now();
  if (request.consume || request.isRehearsal)
    return;
  try {
    joinOutputs();
  } catch (...) {
    entry.session.isStateLost = true;
    throw;
  }
}

void Run::joinOutputs() {
  for (size_t first = 0; first < shares.size();
       first += entry.getManifest().width) {
    const std::vector<Manifest::Port> &ports =
        entry.ranks[first].getPart(entry.index).rank->getStage().results;
    for (size_t i = 0; i < ports.size(); ++i)
      outputs[ports[i].index] = ports[i].shard && entry.holdsWholeTensors()
                                    ? &join(first, i)
                                    : &shares[first].results[i].whole;
  }
}
