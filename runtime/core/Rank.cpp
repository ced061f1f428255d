// Runs one stage of a program over its micro-batches.

#include "core/Rank.h"
#include "core/Error.h"
#include "core/GemmWarmUp.h"

#include <algorithm>
#include <cstring>
#include <numeric>

using namespace baton;
using Source = Manifest::Port::Source;

static Tensor borrow(TensorType type, const Buffer &buffer) {
  return {std::move(type), {std::shared_ptr<void>(), buffer.get()}};
}

Rank::Rank(const Artefact &artefact, Device &host, Accelerator *accelerator,
           Transport &transport, Checkpoint *params, Clock::duration timeout)
    : artefact(artefact),
      services{artefact.getManifest(), host, accelerator, transport, timeout},
      stage(artefact.getManifest().stages.at(transport.getRank())),
      params(params), body(artefact.getFunction(stage.symbol)),
      arguments(stage.arguments.size()), results(stage.results.size()),
      tensors(arguments.size()),
      frames{Frame(services), Frame(services), Frame(services)} {
  if (!stage.prefetchSymbol.empty())
    prefetch = artefact.getFunction(stage.prefetchSymbol);
  // A weight is in memory twice while it is prepared, so the largest go first.
  std::vector<size_t> order(arguments.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater<>(), [&](size_t i) {
    return std::pair(stage.arguments[i].type.tryGetBytes(), ~i);
  });
  for (size_t i : order) {
    const Manifest::Port &port = stage.arguments[i];
    if (port.source == Source::Prepared) {
      prepare(services.manifest.prepare[port.index], arguments[i]);
      tensors[i] = {arguments[i].whole.data.get(),
                    arguments[i].whole.type.shape.data()};
    } else if (port.source != Source::Input) {
      arguments[i].whole = loadWeight(port);
      tensors[i] = expose(arguments[i]);
    }
    if (accelerator || port.source == Source::Prepared)
      releaseWeightFiles();
  }
}

/// A tensor of the host's, as compute sees it.
BatonTensor Rank::expose(Binding &binding) {
  const auto &[type, data] = binding.whole;
  return {services.makeVisible(data.get(), type.getBytes(), binding.storage),
          type.shape.data()};
}

Tensor Rank::loadWeight(const Manifest::Port &port) {
  if (port.source == Source::Param)
    return params->get(port.name, port.type);
  if (!inlineWeights)
    inlineWeights.emplace(artefact.getInlineWeightsPath());
  return inlineWeights->get(port.name, port.type);
}

void Rank::prepare(const Manifest::Function &function, Binding &binding) {
  std::vector<Binding> weights(function.arguments.size());
  std::vector<BatonTensor> views(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    weights[i].whole = loadWeight(function.arguments[i]);
    views[i] = expose(weights[i]);
  }
  frames[0].call(artefact.getFunction(function.symbol), views.data(),
                 [&](size_t, const int64_t *sizes) {
                   TensorType type = function.results[0].type;
                   std::copy_n(sizes, type.shape.size(), type.shape.begin());
                   binding.storage = services.pool.acquire(type.getBytes());
                   binding.whole = borrow(type, binding.storage);
                   return binding.storage.get();
                 });
  frames[0].drain();
  weights.clear();
  services.arena.reset();
  services.pool.trim();
}

void Rank::releaseWeightFiles() {
  if (params)
    params->releasePages();
  if (inlineWeights)
    inlineWeights->releasePages();
}

static int64_t getBatchSize(const Manifest &manifest,
                            const std::vector<Tensor> &inputs) {
  return manifest.microbatches == 1
             ? 0
             : inputs[manifest.batchInput].type.shape[manifest.batchDim];
}

int64_t Rank::countMicrobatches(const Manifest &manifest,
                                const std::vector<Tensor> &inputs) {
  // An empty batch still runs once, to give the outputs their shapes.
  return std::clamp<int64_t>(getBatchSize(manifest, inputs), 1,
                             manifest.microbatches);
}

bool Rank::rehearseOnce(const std::vector<Tensor> &inputs,
                        Accelerator::Phase phase) {
  services.accelerator->setPhase(phase);
  try {
    runMicrobatches(inputs);
    return true;
  } catch (const RehearsalEnds &) {
    for (Frame &frame : frames)
      frame.drain();
    return false;
  }
}

void Rank::rehearse(const std::vector<Tensor> &inputs) {
  if (!services.accelerator)
    return;
  services.trace = nullptr;
  services.accelerator->setTrace(nullptr);
  services.rehearsing = true;
  // Only once the pool has stopped growing does a run get the same addresses
  // each time, which a graph needs.
  if (!rehearseOnce(inputs, Accelerator::Phase::Sizing))
    warmUpGemms(services);
  rehearseOnce(inputs, Accelerator::Phase::Capturing);
  services.rehearsing = false;
  services.accelerator->setPhase(Accelerator::Phase::Running);
}

void Rank::run(const std::vector<Tensor> &inputs, Trace *trace) {
  services.trace = trace;
  try {
    if (services.accelerator)
      services.accelerator->setTrace(trace);
    runMicrobatches(inputs);
    if (services.accelerator)
      services.accelerator->finish();
  } catch (...) {
    services.transport.abort();
    throw;
  }
}

void Rank::runMicrobatches(const std::vector<Tensor> &inputs) {
  std::vector<const int64_t *> inputSizes;
  inputSizes.reserve(inputs.size());
  for (const Tensor &input : inputs)
    inputSizes.push_back(input.type.shape.data());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Manifest::Port &port = stage.arguments[i];
    if (port.source != Source::Input)
      continue;
    arguments[i].whole = inputs[port.index];
    if (!port.batch)
      tensors[i] = expose(arguments[i]);
  }

  batch = getBatchSize(services.manifest, inputs);
  int64_t count = countMicrobatches(services.manifest, inputs);
  auto frameOf = [&](int64_t index) -> Frame & {
    return frames[index % frames.size()];
  };
  // The first micro-batches take the remainder, so buffers never have to grow.
  auto start = [&](int64_t index) {
    int64_t rows = batch / count;
    int64_t extra = batch % count;
    frameOf(index).start(index, index * rows + std::min(index, extra),
                         rows + (index < extra), inputSizes.data());
    if (services.accelerator)
      uploadRows(frameOf(index));
    if (prefetch)
      frameOf(index).call(prefetch);
  };
  start(0);
  for (int64_t index = 0; index < count; ++index) {
    if (index + 1 < count)
      start(index + 1);
    compute(frameOf(index));
    if (index > 0)
      frameOf(index - 1).drain();
    progress.fetch_add(services.rehearsing ? 0 : 1, std::memory_order_relaxed);
  }
  frameOf(count - 1).drain();
}

static size_t getRowBytes(const Tensor &whole, const Shape &sizes) {
  return TensorType{whole.type.element, sizes}.getBytes();
}

void Rank::uploadRows(Frame &frame) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Manifest::Port &port = stage.arguments[i];
    if (!port.batch)
      continue;
    std::byte *rows = getRows(frame, port, arguments[i]);
    copyRows(frame, port, arguments[i]);
    frame.getResidence().uploadInput(
        i, rows, getRowBytes(arguments[i].whole, arguments[i].sizes),
        frame.getMicrobatch());
  }
}

void Rank::compute(Frame &frame) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Manifest::Port &port = stage.arguments[i];
    if (!port.batch)
      continue;
    tensors[i].data = getRows(frame, port, arguments[i]);
    tensors[i].sizes = arguments[i].sizes.data();
    if (services.accelerator)
      tensors[i].data = frame.getResidence().useInput(i);
    else
      copyRows(frame, port, arguments[i]);
  }
  frame.call(body, tensors.data(), [&](size_t index, const int64_t *sizes) {
    return placeResult(frame, index, sizes);
  });
  if (services.accelerator) {
    frame.getResidence().downloadOutputs(frame.getMicrobatch());
    if (std::ranges::any_of(results, [](const Binding &result) {
          return result.gathered != nullptr;
        }))
      frame.getResidence().awaitOutputs();
  }
  for (size_t i = 0; i < results.size(); ++i)
    copyRows(frame, stage.results[i], results[i]);
}

namespace {
/// A tensor as `runs` x the batch x `rowBytes`.
struct RowLayout {
  RowLayout(const TensorType &type, Manifest::BatchAxis axis, int64_t batch)
      : runs(axis.outer) {
    for (size_t dim = 0; dim < axis.dim; ++dim)
      runs *= type.shape[dim];
    rowBytes = runs * batch == 0 ? 0 : type.getBytes() / (runs * batch);
  }

  size_t runs;
  size_t rowBytes;
};
} // namespace

std::byte *Rank::getRows(const Frame &frame, const Manifest::Port &port,
                         Binding &binding) {
  binding.sizes = binding.whole.type.shape;
  if (!port.batch || batch == 0)
    return binding.whole.data.get();
  int64_t &size = binding.sizes[port.batch->dim];
  size = size / batch * frame.getRows();
  RowLayout layout(binding.whole.type, *port.batch, batch);
  if (layout.runs == 1)
    return binding.whole.data.get() + frame.getFirstRow() * layout.rowBytes;
  services.getHostPool().reserve(
      binding.gathered, layout.runs * frame.getRows() * layout.rowBytes);
  return binding.gathered.get();
}

/// Gathers an input's rows, or scatters an output's, where they lie apart.
void Rank::copyRows(const Frame &frame, const Manifest::Port &port,
                    Binding &binding) {
  if (!port.batch)
    return;
  RowLayout layout(binding.whole.type, *port.batch, batch);
  size_t bytes = frame.getRows() * layout.rowBytes;
  if (layout.runs == 1 || bytes == 0 || services.rehearsing)
    return;
  Clock::time_point begin = Clock::now();
  for (size_t run = 0; run < layout.runs; ++run) {
    std::byte *part = binding.gathered.get() + run * bytes;
    std::byte *whole = binding.whole.data.get() +
                       (run * batch + frame.getFirstRow()) * layout.rowBytes;
    if (port.source == Source::Input)
      std::memcpy(part, whole, bytes);
    else
      std::memcpy(whole, part, bytes);
  }
  if (services.trace)
    services.trace->add(
        {Trace::Category::Copy, frame.getMicrobatch(), begin, Clock::now()});
}

std::byte *Rank::placeResult(Frame &frame, size_t index, const int64_t *sizes) {
  const Manifest::Port &port = stage.results.at(index);
  Binding &binding = results[index];
  TensorType type{services.manifest.outputs[port.index].element,
                  Shape(sizes, sizes + port.type.shape.size())};
  bool joins = true;
  if (port.batch && batch > 0) {
    int64_t &size = type.shape[port.batch->dim];
    joins = size % frame.getRows() == 0;
    size = size / frame.getRows() * batch;
  }
  if (frame.getMicrobatch() == 0) {
    services.getHostPool().reserve(binding.storage, type.getBytes());
    binding.whole = borrow(type, binding.storage);
  }
  if (!joins || type != binding.whole.type)
    throw Error(Status::RunFailure, "the shape of output ", port.index,
                " depends on the data of micro-batch ", frame.getMicrobatch(),
                ", so the parts cannot be joined; use one micro-batch");
  std::byte *rows = getRows(frame, port, binding);
  if (!services.accelerator)
    return rows;
  return frame.getResidence().placeOutput(
      rows, getRowBytes(binding.whole, binding.sizes));
}

Tensor Rank::getOutput(size_t output) const {
  auto port = std::ranges::find(stage.results, output, &Manifest::Port::index);
  return results.at(port - stage.results.begin()).whole;
}

size_t Rank::getPeakBytes() const {
  size_t bytes = services.pool.getPeakBytes();
  for (const Binding &argument : arguments)
    if (!argument.storage && !services.accelerator)
      bytes += argument.whole.type.getBytes();
  return bytes;
}
