// An NVIDIA GPU as a rank's accelerator.

#include "drivers/cuda/CudaDevice.h"
#include "common/Error.h"
#include "drivers/cuda/LinkTransport.h"
#include "hal/Polling.h"

#include <algorithm>
#include <cstring>

using namespace baton;
using namespace baton::cuda;

CudaDevice::CudaDevice(const AcceleratorSetup &setup)
    : setup(setup), context(setup.localRank, setup.leastGpus) {
  const Manifest &manifest = setup.manifest;
  for (int64_t i = manifest.hasMemberStreams ? manifest.chain : 1; i > 0; --i)
    queues.emplace_back(context, computes.emplace_back(context), kernels,
                        this->setup);
  queue = &queues.front();
  uploads.emplace(context);
  downloads.emplace(context);
}

CudaDevice::~CudaDevice() {
  computes.clear();
  uploads.reset();
  downloads.reset();
}

void CudaDevice::setPhase(Phase phase) {
  finish();
  memory.collect();
  for (ComputeQueue &each : queues)
    each.setPhase(phase);
}

void CudaDevice::forgetGraphs() {
  std::ranges::for_each(queues, &ComputeQueue::forgetGraphs);
}

void CudaDevice::noteMovable(const std::byte *data, size_t bytes) {
  for (ComputeQueue &each : queues)
    each.noteMovable({data, bytes});
}

void CudaDevice::forgetMovable() {
  std::ranges::for_each(queues, &ComputeQueue::forgetMovable);
}

void CudaDevice::selectStream(size_t member) {
  ComputeQueue *next = &queues[member % queues.size()];
  if (next != queue)
    std::exchange(queue, next)->flush();
}

void CudaDevice::setTrace(Trace *next) {
  trace = next;
  spans.clear();
  computes.front().setTiming(trace != nullptr);
}

/// A graph's launches cannot be timed apart, so a traced run uses none.
void CudaDevice::timeCompute(const Trace::Span &label, auto work) {
  SharedMarker begin = trace ? queue->mark() : nullptr;
  work();
  if (trace)
    spans.push_back({label, begin, queue->mark()});
}

void CudaDevice::launch(size_t kernel, std::span<const int64_t> arguments,
                        int64_t threads, const Trace::Span &label) {
  timeCompute(label, [&] { queue->launch(kernel, arguments, threads); });
}

void CudaDevice::multiply(const BatonProduct &product,
                          const Trace::Span &label) {
  timeCompute(label, [&] { queue->multiply(product); });
}

bool CudaDevice::offer(const auto &work, const Trace::Span &label) {
  bool isTaken = false;
  timeCompute(label, [&] { isTaken = queue->offer(work); });
  if (trace && !isTaken)
    spans.pop_back();
  return isTaken;
}

bool CudaDevice::attend(const BatonAttention &attention,
                        const Trace::Span &label) {
  return offer(attention, label);
}

bool CudaDevice::convolve(const BatonConvolution &convolution,
                          const Trace::Span &label) {
  return offer(convolution, label);
}

void CudaDevice::enqueue(const std::function<void(void *)> &work,
                         const Trace::Span &label) {
  queue->flush();
  if (!queue->isRehearsing())
    timeCompute(label, [&] { work(queue->getStream().get()); });
}

void CudaDevice::copyRuns(std::byte *to, size_t toPitch, const std::byte *from,
                          size_t fromPitch, size_t bytes, size_t runs) {
  queue->flush();
  copyRows(to, toPitch, from, fromPitch, bytes, runs, queue->getStream().get());
}

Fence CudaDevice::mark(void *stream) {
  return context.mark(static_cast<CUstream>(stream), /*timed=*/false);
}

SharedMarker CudaDevice::copy(const Stream &stream, int64_t microbatch,
                              auto start) {
  SharedMarker begin = trace ? stream.mark() : nullptr;
  check(start(stream.get()), "copy memory");
  SharedMarker end = stream.mark();
  if (trace)
    spans.push_back({{Trace::Category::Copy, microbatch, {}, {}}, begin, end});
  return end;
}

Fence CudaDevice::upload(std::byte *destination, const std::byte *source,
                         size_t bytes, int64_t microbatch) {
  for (ComputeQueue &each : queues)
    uploads->waitFor(each.mark());
  auto copyIn = [&](const std::byte *from, size_t offset, size_t count) {
    return copy(*uploads, microbatch, [&](CUstream stream) {
      return cuMemcpyHtoDAsync(toAddress(destination + offset), from, count,
                               stream);
    });
  };
  if (bytes > 0 && pinned.contains(source))
    return copyIn(source, 0, bytes);
  Fence arrived;
  for (size_t done = 0; done < bytes; done += StagingRing::kMaxPieceBytes) {
    size_t piece = std::min(bytes - done, StagingRing::kMaxPieceBytes);
    arrived = ring.use(
        piece,
        [&](std::byte *staging) {
          std::memcpy(staging, source + done, piece);
          return copyIn(staging, done, piece);
        },
        [&](const Fence &fence) { wait(fence); });
  }
  return arrived;
}

Fence CudaDevice::download(std::byte *destination, const std::byte *source,
                           size_t bytes, int64_t microbatch) {
  downloads->waitFor(queue->mark());
  auto copyOut = [&](std::byte *to, size_t offset, size_t count) {
    return copy(*downloads, microbatch, [&](CUstream stream) {
      return cuMemcpyDtoHAsync(to, toAddress(source + offset), count, stream);
    });
  };
  if (bytes > 0 && pinned.contains(destination))
    return copyOut(destination, 0, bytes);
  for (size_t done = 0; done < bytes; done += StagingRing::kMaxPieceBytes) {
    size_t piece = std::min(bytes - done, StagingRing::kMaxPieceBytes);
    ring.use(
        piece,
        [&](std::byte *staging) {
          SharedMarker arrived = copyOut(staging, done, piece);
          wait(arrived);
          std::memcpy(destination + done, staging, piece);
          return arrived;
        },
        [&](const Fence &fence) { wait(fence); });
  }
  return nullptr;
}

void CudaDevice::computeAfter(const Fence &fence) {
  queue->flush();
  for (const Stream &compute : computes)
    compute.waitFor(fence);
}

void CudaDevice::checkKernels() const {
  int32_t status = kernels.getFailure();
  if (status == BATON_CODE_OK)
    return;
  const Manifest::Site &site = setup.manifest.sites.at(status - 1);
  throw Error(Status::RunFailure, site.location, ": ", site.text, " (rank ",
              setup.rank, ")");
}

void CudaDevice::wait(const Fence &fence) {
  bool ended = pollUntil(Clock::now() + setup.timeout, [&] {
    bool complete = !fence || fence->isComplete();
    checkKernels();
    if (!complete && watched)
      watched->poll();
    return complete;
  });
  if (!ended)
    throw Error(Status::RunFailure, "rank ", setup.rank, " has waited ",
                std::chrono::duration<double>(setup.timeout).count(),
                " s for its GPU; if the work is only long, raise --timeout");
}

void CudaDevice::finish() {
  for (ComputeQueue &each : queues)
    wait(each.mark());
  // The streams are idle, but only this makes the driver give back what was
  // freed in their order.
  for (const Stream &compute : computes)
    check(cuStreamSynchronize(compute.get()), "finish its work");
  for (TimedSpan &span : std::exchange(spans, {})) {
    wait(span.end);
    span.label.begin = span.begin->getTime();
    span.label.end = span.end->getTime();
    trace->add(span.label);
  }
}

void CudaDevice::recover() {
  Clock::time_point deadline = Clock::now() + setup.timeout;
  for (ComputeQueue &each : queues) {
    each.discard();
    each.getStream().drain(deadline);
  }
  uploads->drain(deadline);
  downloads->drain(deadline);
  queue = &queues.front();
  spans.clear();
  ring.forget();
  kernels.clearFailure();
}

std::unique_ptr<Transport> CudaDevice::connect(Transport &host) {
  return connectLinks(*this, host);
}

Accelerator *batonCreateCudaDevice(const AcceleratorSetup &setup) {
  return new CudaDevice(setup);
}

void *batonSwapCudaContext(void *context) {
  // Both fail, and change nothing, if CUDA has not started.
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  cuCtxSetCurrent(static_cast<CUcontext>(context));
  return current;
}
