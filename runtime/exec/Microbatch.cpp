// One micro-batch's rows of a stage's arguments and results.

#include "exec/Microbatch.h"
#include "common/Error.h"
#include "exec/RowLayout.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace baton;

Microbatch::Microbatch(RankServices &rank, Bindings &bindings, size_t member)
    : rank(rank), bindings(bindings), frame(rank, member),
      arguments(bindings.arguments.size()),
      results(bindings.stage.results.size()), tensors(arguments.size()) {}

void Microbatch::start(int64_t index, int64_t count) {
  // The first micro-batches take the remainder, so buffers never have to grow.
  int64_t rows = bindings.batch / count;
  int64_t extra = bindings.batch % count;
  frame.start(index, index * rows + std::min(index, extra),
              rows + (index < extra), bindings.inputSizes.data());
  for (size_t i = 0; i < arguments.size() && rank.accelerator; ++i) {
    const Manifest::Port &port = bindings.stage.arguments[i];
    const Tensor &whole = bindings.arguments[i].whole;
    if (!port.batch || whole.gpu)
      continue;
    std::byte *data = getRows(port, whole, arguments[i]);
    copyRows(port, whole, arguments[i]);
    frame.getResidence().uploadInput(
        i, data, countBytes(whole.type.element, arguments[i].sizes), index,
        /*isReused=*/data == arguments[i].gathered);
  }
}

void Microbatch::bind() {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Manifest::Port &port = bindings.stage.arguments[i];
    const Tensor &whole = bindings.arguments[i].whole;
    tensors[i] = bindings.arguments[i].view;
    if (!port.batch)
      continue;
    tensors[i].data = getRows(port, whole, arguments[i]);
    tensors[i].sizes = arguments[i].sizes.data();
    if (rank.accelerator && !whole.gpu)
      tensors[i].data = frame.getResidence().useInput(i);
    else
      copyRows(port, whole, arguments[i]);
  }
  frame.bind(tensors.data(), [this](size_t index, const int64_t *sizes) {
    return placeResult(index, sizes);
  });
}

void Microbatch::collect() {
  frame.forgetKeys();
  if (rank.accelerator) {
    frame.getResidence().downloadOutputs(frame.getMicrobatch());
    if (std::ranges::any_of(
            results, [](const Rows &rows) { return rows.storage != nullptr; }))
      frame.getResidence().awaitOutputs();
  }
  for (size_t i = 0; i < results.size(); ++i)
    copyRows(bindings.stage.results[i], bindings.results[i].whole, results[i]);
}

std::byte *Microbatch::getRows(const Manifest::Port &port, const Tensor &whole,
                               Rows &rows) {
  rows.sizes = whole.type.shape;
  if (!port.batch || bindings.batch == 0)
    return whole.data.get();
  int64_t &size = rows.sizes[port.batch->dim];
  size = size / bindings.batch * frame.getRows();
  RowLayout layout(whole.type, *port.batch, bindings.batch);
  if (layout.runs == 1)
    return whole.data.get() + frame.getFirstRow() * layout.rowBytes;
  size_t bytes = layout.runs * frame.getRows() * layout.rowBytes;
  if (whole.gpu) {
    frame.selectStream();
    return rows.gathered = frame.acquire(bytes);
  }
  rank.getHostPool().reserve(rows.storage, bytes);
  return rows.gathered = rows.storage.get();
}

/// Gathers an input's rows, or scatters an output's, where they lie apart.
void Microbatch::copyRows(const Manifest::Port &port, const Tensor &whole,
                          Rows &rows) {
  if (!port.batch)
    return;
  RowLayout layout(whole.type, *port.batch, bindings.batch);
  size_t bytes = frame.getRows() * layout.rowBytes;
  if (layout.runs == 1 || bytes == 0 || rank.rehearsing)
    return;
  std::byte *to = rows.gathered;
  std::byte *from = whole.data.get() + frame.getFirstRow() * layout.rowBytes;
  size_t toPitch = bytes;
  size_t fromPitch = bindings.batch * layout.rowBytes;
  if (port.source != Manifest::Port::Source::Input) {
    std::swap(to, from);
    std::swap(toPitch, fromPitch);
  }
  if (whole.gpu) {
    frame.selectStream();
    return rank.accelerator->copyRuns(to, toPitch, from, fromPitch, bytes,
                                      layout.runs);
  }
  Clock::time_point begin = Clock::now();
  for (size_t run = 0; run < layout.runs; ++run)
    std::memcpy(to + run * toPitch, from + run * fromPitch, bytes);
  if (rank.trace)
    rank.trace->add(
        {Trace::Category::Copy, frame.getMicrobatch(), begin, Clock::now()});
}

std::byte *Microbatch::placeResult(size_t index, const int64_t *sizes) {
  const Manifest::Port &port = bindings.stage.results.at(index);
  Result &result = bindings.results[index];
  type.element = rank.manifest.outputs[port.index].element;
  type.shape.assign(sizes, sizes + port.type.shape.size());
  bool joins = true;
  if (port.batch && bindings.batch > 0) {
    int64_t &size = type.shape[port.batch->dim];
    joins = size % frame.getRows() == 0;
    size = size / frame.getRows() * bindings.batch;
  }
  bool isFirst = !std::exchange(result.isPlaced, true);
  if (isFirst && result.target) {
    if (result.target->type != type)
      throw Error(Status::InvalidInput, "output ", port.index, " is ",
                  type.getName(), ", but the tensor that is bound to it is ",
                  result.target->type.getName());
    result.whole = *result.target;
  } else if (isFirst && result.staysOnGpu) {
    rank.outputPool.reserve(result.storageOnGpu, type.getBytes());
    result.whole.type = type;
    result.whole.pointAt(result.storageOnGpu.get());
    result.whole.gpu = rank.accelerator->getOrdinal();
    rank.accelerator->noteMovable(result.whole.data.get(), type.getBytes());
  } else if (isFirst) {
    bindings.resultPool->reserve(result.storage, type.getBytes());
    result.whole.type = type;
    result.whole.pointAt(result.storage.get());
  }
  if (!joins || type != result.whole.type)
    throw Error(Status::RunFailure, "the shape of output ", port.index,
                " depends on the data of micro-batch ", frame.getMicrobatch(),
                ", so the parts cannot be joined; use one micro-batch");
  std::byte *data = getRows(port, result.whole, results[index]);
  size_t bytes = countBytes(type.element, results[index].sizes);
  // Every micro-batch computes a result without the batch, and in a chain they
  // would do so in each other's way. An empty target may have no address, and
  // generated code takes null for a failure.
  if ((!port.batch && !isFirst) || !data)
    return frame.acquire(bytes);
  return rank.accelerator && !result.whole.gpu
             ? frame.getResidence().placeOutput(data, bytes)
             : data;
}
