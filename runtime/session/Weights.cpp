// Loads a stage's weights and state, and fetches those that are streamed.

#include "session/Weights.h"
#include "common/Error.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

using namespace baton;
using Source = Manifest::Port::Source;

/// So much of a weight is converted at a time.
constexpr size_t kPieceBytes = size_t{1} << 20;

Weights::Weights(const Artefact &artefact, Rank &borrower, Checkpoint *params,
                 SharedWeights &shared)
    : artefact(artefact), rank(borrower.getServices()),
      ports(borrower.getStage().arguments), arguments(borrower.getArguments()),
      params(params), slots(rank.accelerator ? 2 : 1) {
  rank.weights = this;
  std::map<std::string, TensorType> wanted;
  for (const Port *port : rank.manifest.listWeights(Source::Param))
    wanted[port->name] = locate(*port, {}).first;
  if (params)
    params->matchNames(wanted);
  std::erase_if(shared, [](auto &entry) { return entry.second.expired(); });
  // A weight is in memory twice while it is prepared, so the largest go first.
  std::vector<size_t> order(ports.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater<>(), [&](size_t i) {
    return std::pair(ports[i].type.tryGetBytes(), ~i);
  });
  size_t windowBytes = 0;
  for (size_t i : order) {
    if (ports[i].streamed) {
      loadStreamed(i);
      windowBytes = std::max(windowBytes, (*ports[i].streamed)[1] +
                                              ports[i].type.getBytes());
    } else if (ports[i].source != Source::Input) {
      std::string identity = identify(ports[i]);
      std::shared_ptr<const Argument> weight =
          identity.empty() ? nullptr : shared[identity].lock();
      if (!weight) {
        auto loaded = std::make_shared<Argument>();
        loadResident(ports[i], *loaded);
        shared[identity] = weight = loaded;
        made.push_back(weight);
      }
      readsFiles |= !rank.accelerator && ports[i].source != Source::Prepared &&
                    ports[i].state.empty();
      arguments[i].view = residents.emplace_back(weight)->view;
    }
    rank.pool.trim();
  }
  checkEveryFile();
  if (groups.empty())
    return;
  readsFiles |= !rank.accelerator;
  window = rank.pool.acquire(windowBytes);
  for (const std::vector<Streamed> &group : groups)
    for (const Streamed &weight : group) {
      const Port &port = ports[weight.argument];
      Argument &binding = arguments[weight.argument];
      binding.view = {weight.isInPlace ? binding.whole.data.get()
                                       : window.get() + (*port.streamed)[1],
                      port.type.shape.data()};
    }
}

void Weights::checkEveryFile() const {
  if (params)
    params->checkUnchanged();
  if (inlineWeights)
    inlineWeights->checkUnchanged();
}

void Weights::checkFiles() const {
  if (readsFiles)
    checkEveryFile();
}

bool Weights::retire() {
  residents.clear();
  return std::ranges::all_of(made, &std::weak_ptr<const Argument>::expired);
}

std::string Weights::identify(const Port &port) const {
  std::string identity = port.type.getName();
  // The variants of an artefact are one program.
  if (!port.state.empty())
    return concat(identity, ' ', rank.manifest.describePlan(), ' ', port.state);
  if (port.source == Source::Prepared) {
    const std::string &code = rank.manifest.prepareFingerprints[port.index];
    identity += concat(' ', code, rank.manifest.tf32 ? " tf32" : "");
    for (const Port &source : getSources(port))
      identity += concat(" (", identify(source), ')');
    return code.empty() ? "" : identity;
  }
  if (port.source == Source::RankIndex)
    return port.name;
  if (auto part = port.part)
    identity += concat(" part ", part->dim, ' ', part->outer, ' ', part->first,
                       ' ', part->used, ' ', part->each);
  auto [first, total] = port.rows.value_or(std::array<int64_t, 2>{0, -1});
  const std::string &name = port.source == Source::Param && params
                                ? params->getStoredName(port.name)
                                : port.name;
  // The same name in two artefacts need not be the same inline weight.
  return concat(identity, ' ', first, ' ', total, ' ',
                port.shard.value_or(SIZE_MAX), ' ',
                port.source == Source::Inline ? &artefact : nullptr, ' ',
                name.size(), ' ', name);
}

Checkpoint &Weights::getCheckpoint(const Port &port) {
  if (port.source == Source::Param) {
    if (!params)
      throw Error(Status::InvalidInput, "the program's weights, such as '",
                  port.name, "', are missing");
    return *params;
  }
  if (!inlineWeights)
    inlineWeights = artefact.openInlineWeights();
  return *inlineWeights;
}

std::pair<TensorType, std::optional<RowRange>>
Weights::locate(const Port &port, std::optional<RowRange> rows) const {
  TensorType type = port.type;
  int width = rank.manifest.width;
  if (port.rows) {
    rows = rows.value_or(RowRange{0, type.shape[0]});
    rows->first += (*port.rows)[0];
    type.shape[0] = (*port.rows)[1];
  }
  if (port.part) {
    if (port.part->dim == 0) {
      RowRange own = rows.value_or(RowRange{0, type.shape[0]});
      int index = rank.number % width;
      int64_t first = port.part->locate(own.first, index);
      rows = {first,
              port.part->locate(own.first + own.count - 1, index) + 1 - first};
    }
    type.shape[port.part->dim] = port.part->outer * port.part->extent;
  }
  if (rows && port.shard == 0)
    rows->first += rank.number % width * type.shape[0];
  return {getWholeType(type, port.shard, width), rows};
}

Tensor Weights::load(const Port &port, std::optional<RowRange> rows) {
  int index = rank.number % rank.manifest.width;
  if (port.source == Source::RankIndex) {
    Tensor own = Tensor::allocate(port.type);
    own.setNumber(0, index);
    return own;
  }
  auto [type, range] = locate(port, rows);
  Tensor whole = getCheckpoint(port).get(
      port.name, type, range,
      port.source == Source::Param &&
          rank.manifest.signedParams.contains(port.name));
  if (port.part) {
    TensorType own = port.type;
    own.shape[0] = rows ? rows->count : own.shape[0];
    bool isOfRows = port.part->dim == 0;
    if (isOfRows && port.part->outer == 1 && whole.type == own)
      return whole;
    Tensor part = Tensor::allocate(own);
    int64_t firstLocal =
        (port.rows ? (*port.rows)[0] : 0) + (rows ? rows->first : 0);
    copyPart(whole, *port.part, index, part, isOfRows ? range->first : 0,
             isOfRows ? firstLocal : 0);
    return part;
  }
  if (!port.shard || (range && port.shard == 0))
    return whole;
  int width = rank.manifest.width;
  if (whole.type.shape[*port.shard] % width != 0)
    throw Error(Status::InvalidInput, "the weight '", port.name, "' is a ",
                whole.type.getName(), ", whose dimension ", *port.shard,
                " does not split evenly among ", width, " ranks");
  return takeShard(whole, port.shard, index, width);
}

void Weights::copyInPieces(const Port &port, std::byte *destination) {
  int64_t rows = port.type.shape[0];
  size_t rowBytes = port.type.getBytes() / rows;
  auto step = static_cast<int64_t>(std::max<size_t>(kPieceBytes / rowBytes, 1));
  for (int64_t first = 0; first < rows; first += step) {
    Tensor piece = load(port, RowRange{first, std::min(step, rows - first)});
    std::memcpy(destination + first * rowBytes, piece.data.get(),
                piece.type.getBytes());
    releaseFiles();
  }
}

std::span<const Manifest::Port> Weights::getSources(const Port &port) const {
  if (port.source == Source::Prepared)
    return rank.manifest.prepare[port.index].arguments;
  return {&port, 1};
}

void Weights::prepare(
    const Port &port,
    const std::function<std::byte *(const TensorType &)> &place) {
  const Manifest::Function &function = rank.manifest.prepare[port.index];
  std::vector<Argument> sources(function.arguments.size());
  std::vector<BatonTensor> views(sources.size());
  size_t mappedBytes = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    sources[i].whole = load(function.arguments[i]);
    sources[i].expose(rank);
    views[i] = sources[i].view;
    if (rank.meter.budget && !rank.accelerator)
      mappedBytes += sources[i].whole.type.getBytes();
  }
  rank.pool.charge(mappedBytes);
  auto refund = [mappedBytes](BufferPool *pool) { pool->refund(mappedBytes); };
  std::unique_ptr<BufferPool, decltype(refund)> charged(&rank.pool, refund);
  Frame frame(rank, rank.members.size() - 1);
  frame.bind(views.data(), [&](size_t, const int64_t *sizes) {
    TensorType type = function.results[0].type;
    std::copy_n(sizes, type.shape.size(), type.shape.begin());
    return place(type);
  });
  frame.call(artefact.getFunction(function.symbol));
  frame.drain();
  rank.members.back().arena.reset();
  releaseFiles();
}

void Weights::releaseFiles() {
  if (params)
    params->releasePages();
  if (inlineWeights)
    inlineWeights->releasePages();
}

void Weights::initialize(const Port &state, std::byte *place) {
  auto write = [&](size_t offset, const std::byte *from, size_t bytes) {
    if (rank.accelerator)
      rank.accelerator->wait(
          rank.accelerator->upload(place + offset, from, bytes, 0));
    else
      std::copy_n(from, bytes, place + offset);
  };
  size_t bytes = state.type.getBytes();
  if (state.source == Source::Inline) {
    write(0, load(state).data.get(), bytes);
    return releaseFiles();
  }
  std::vector<std::byte> piece(
      state.fill.empty() ? 0 : std::min(bytes, kPieceBytes));
  for (size_t i = 0; i < piece.size(); ++i)
    piece[i] = std::byte{state.fill[i % state.fill.size()]};
  for (size_t done = 0; !piece.empty() && done < bytes; done += piece.size())
    write(done, piece.data(), std::min(piece.size(), bytes - done));
}

void Weights::resetState() {
  // One that has retired may have lost its state's memory.
  for (size_t i = 0; i < ports.size() && !residents.empty(); ++i)
    if (!ports[i].state.empty())
      initialize(ports[i], static_cast<std::byte *>(arguments[i].view.data));
  checkEveryFile();
}

void Weights::loadResident(const Port &port, Argument &weight) {
  if (!port.state.empty()) {
    weight.storage = rank.pool.acquireNew(port.type.getBytes());
    weight.whole.type = port.type;
    weight.view = {weight.storage.get(), weight.whole.type.shape.data()};
    return initialize(port, weight.storage.get());
  }
  if (port.source == Source::Prepared)
    return prepare(port, [&](const TensorType &type) {
      weight.storage = rank.pool.acquire(type.getBytes());
      weight.whole.type = type;
      weight.view = {weight.storage.get(), weight.whole.type.shape.data()};
      return weight.storage.get();
    });
  weight.whole = load(port);
  weight.expose(rank);
  if (!rank.accelerator)
    rank.pool.charge(weight.whole.type.getBytes());
  if (rank.accelerator || port.shard || port.part)
    releaseFiles();
}

void Weights::loadStreamed(size_t argument) {
  const Port &port = ports[argument];
  groups.resize(std::max(groups.size(), (*port.streamed)[0] + 1));
  Streamed &weight =
      groups[(*port.streamed)[0]].emplace_back(Streamed{argument});
  size_t bytes = port.type.getBytes();
  if (rank.accelerator) {
    weight.pinned = rank.pinnedPool.acquire(bytes);
    if (port.source != Source::Prepared)
      return copyInPieces(port, weight.pinned.get());
    Buffer prepared{};
    prepare(port, [&](const TensorType &) {
      prepared = rank.pool.acquire(bytes);
      return prepared.get();
    });
    return rank.accelerator->wait(rank.accelerator->download(
        weight.pinned.get(), prepared.get(), bytes, 0));
  }
  // What is missing or of the wrong shape is an error now, and not in the run.
  for (const Port &source : getSources(port)) {
    if (source.source == Source::RankIndex)
      continue;
    auto [type, range] = locate(source, {});
    Tensor stored = getCheckpoint(source).getStored(source.name, type, range);
    weight.isInPlace =
        port.source != Source::Prepared && !port.part &&
        port.shard.value_or(0) == 0 && stored.type.element == type.element &&
        reinterpret_cast<uintptr_t>(stored.data.get()) % type.element.bytes ==
            0;
  }
  if (weight.isInPlace)
    arguments[argument].whole = load(port);
}

void Weights::fetchOnHost(size_t group) {
  releaseFiles();
  // Preparing is compute, which all the rank's threads share. It is the disk
  // that can work ahead.
  for (const Streamed &weight : groups[(group + 1) % groups.size()])
    for (const Port &source : getSources(ports[weight.argument])) {
      if (source.source == Source::RankIndex)
        continue;
      auto [type, range] = locate(source, {});
      Tensor stored = getCheckpoint(source).getStored(source.name, type, range);
      readAhead(stored.data.get(), stored.type.getBytes());
    }
  for (const Streamed &weight : groups[group]) {
    const Port &port = ports[weight.argument];
    std::byte *place = window.get() + (*port.streamed)[1];
    if (weight.isInPlace)
      discardPages(place, port.type.getBytes());
    else if (port.source == Source::Prepared)
      prepare(port, [&](const TensorType &) { return place; });
    else
      copyInPieces(port, place);
  }
}

/// An upload starts after the compute so far, which is the last to read the
/// slot.
void Weights::startUpload(size_t group, int64_t microbatch) {
  Slot &slot = slots[group % slots.size()];
  if (std::exchange(slot.group, group) == group)
    return;
  for (const Streamed &weight : groups[group]) {
    const Port &port = ports[weight.argument];
    slot.arrived = rank.accelerator->upload(window.get() + (*port.streamed)[1],
                                            weight.pinned.get(),
                                            port.type.getBytes(), microbatch);
  }
}

void Weights::use(size_t group, const Trace::Span &label) {
  if (group >= groups.size())
    throw Error(Status::InvalidInput,
                "the artefact's code and manifest disagree; compile it again");
  if (rank.rehearsing)
    return rank.accelerator->flush();
  if (rank.accelerator) {
    startUpload(group, label.microbatch);
    rank.accelerator->computeAfter(slots[group % 2].arrived);
    if (size_t next = (group + 1) % groups.size(); next % 2 != group % 2)
      startUpload(next, label.microbatch);
    return;
  }
  if (std::exchange(slots[0].group, group) == group)
    return;
  // The trace shows a fetch as one copy, and not as its kernels.
  Trace *trace = std::exchange(rank.trace, nullptr);
  fetchOnHost(group);
  rank.trace = trace;
  if (trace)
    trace->addUntilNow(label);
}
