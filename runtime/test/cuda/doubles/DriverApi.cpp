// The part of the CUDA driver's API that Baton may use. The calls that it may
// not, such as cuMemcpy and cuCtxSynchronize, fail to link.

#include "Gpu.h"
#include "Ptx.h"

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

using namespace doubles;
using Time = std::chrono::steady_clock::time_point;

// NOLINTBEGIN(readability-identifier-naming)
struct CUevent_st {
  bool timed = false;
  /// Of the latest record, to which a wait binds; set once that has passed.
  std::shared_ptr<std::optional<Time>> passed;
};
struct CUfunc_st {
  const ptx::Kernel *kernel = nullptr;
  bool loaded = false;
};
struct CUmod_st {
  ptx::Module code;
  std::map<std::string, CUfunc_st> functions;
};
struct CUgraph_st {
  std::vector<Work> work;
};
struct CUgraphExec_st : CUgraph_st {};

constexpr int kMaxGpus = 64;

static int getArchitecture() {
  return static_cast<int>(getSetting("ARCH", 90));
}

/// Whether this thread has asked how far a GPU is, since its last run ended.
static thread_local bool hasPolled = false;

static void logLaunch(const char *line) {
  if (std::exchange(hasPolled, false))
    log("the host has waited");
  log(line);
}

static int countGpus() { return static_cast<int>(getSetting("GPUS", 8)); }

CUresult cuInit(unsigned) {
  return countGpus() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = "an error of the double";
  if (error == CUDA_ERROR_NO_DEVICE)
    *text = "no CUDA-capable device is detected";
  else if (error == CUDA_ERROR_OUT_OF_MEMORY)
    *text = "out of memory";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = static_cast<int>(getSetting("DRIVER", CUDA_VERSION));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = countGpus();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return ordinal < std::min(countGpus(), kMaxGpus) ? CUDA_SUCCESS
                                                   : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
  std::memset(uuid->bytes, device, sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
  std::snprintf(name, length, "a simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute name, CUdevice) {
  *value = name == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
               ? getArchitecture() / 10
               : getArchitecture() % 10;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  static std::array<CUctx_st, kMaxGpus> contexts;
  auto held = lock();
  *context = &contexts.at(device);
  (*context)->ordinal = device;
  (*context)->running.erase(std::this_thread::get_id());
  log("open GPU " + std::to_string(device));
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext context) {
  getCurrentContext() = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = getCurrentContext();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  *device = requireContext().ordinal;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  auto held = lock();
  *total = getTotalBytes();
  *free = *total - getUsedBytes();
  return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int) {
  auto held = lock();
  if (flags != CU_STREAM_NON_BLOCKING)
    breach("a stream is ordered with the default stream");
  *stream = createStream();
  return CUDA_SUCCESS;
}

/// Not the driver's: lets a test's stream stand for CU_STREAM_LEGACY.
extern "C" void doubleSetLegacyStream(CUstream stream) {
  auto held = lock();
  stream->context->legacy = stream;
}

CUresult cuStreamDestroy(CUstream stream) {
  auto held = lock();
  destroyStream(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  auto held = lock();
  hasPolled = true;
  advance();
  return stream->queue.empty() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  auto held = lock();
  hasPolled = false;
  if (stream->queue.empty()) {
    endRun();
    return CUDA_SUCCESS;
  }
  block("cuStreamSynchronize");
  log("the host has waited");
  while (!stream->queue.empty())
    advance();
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  *event = new CUevent_st{(flags & CU_EVENT_DISABLE_TIMING) == 0, nullptr};
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  auto held = lock();
  if (stream == CU_STREAM_LEGACY)
    stream = requireContext().legacy;
  if (stream && stream->captured)
    breach("an event is recorded in a graph, where it cannot be queried");
  event->passed = std::make_shared<std::optional<Time>>();
  // A caller may name the default stream, which is always empty here.
  if (!stream && hasFault("embedded")) {
    *event->passed = Time::clock::now();
    return CUDA_SUCCESS;
  }
  enqueue(stream, [passed = event->passed] { *passed = Time::clock::now(); });
  return CUDA_SUCCESS;
}

static const auto &getRecord(CUevent event) {
  if (!event->passed)
    breach("an event that was never recorded is waited for");
  return event->passed;
}

CUresult cuEventQuery(CUevent event) {
  auto held = lock();
  hasPolled = true;
  if (!*getRecord(event))
    advance();
  // Like a real fault, this one shows once the work has stopped.
  if (hasFault("events") && *getRecord(event))
    return CUDA_ERROR_ILLEGAL_ADDRESS;
  return *getRecord(event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  auto held = lock();
  if (!start->timed || !end->timed || !*getRecord(start) || !*getRecord(end))
    return CUDA_ERROR_INVALID_HANDLE;
  *milliseconds =
      std::chrono::duration<float, std::milli>(**end->passed - **start->passed)
          .count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  auto held = lock();
  if (stream->captured)
    breach("a graph waits for an event outside it");
  // How the tests show that a missing wait would be noticed.
  if (stream->number != getSetting("DROP_WAITS", -1))
    enqueue(stream,
            Work{[passed = getRecord(event)] { return passed->has_value(); }});
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  auto held = lock();
  block("cuMemAlloc");
  log("allocate");
  *address = allocateDevice(bytes, /*usable=*/true);
  return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
  auto held = lock();
  block("cuMemFree");
  release(address);
  return CUDA_SUCCESS;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
  auto held = lock();
  log("allocate in stream order");
  *address = allocateDevice(bytes, /*usable=*/false);
  if (!*address)
    return CUDA_ERROR_OUT_OF_MEMORY;
  enqueue(stream, [made = *address] { makeUsable(made); });
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  auto held = lock();
  enqueue(stream, [=] { release(address); });
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned) {
  auto held = lock();
  block("cuMemHostAlloc");
  if (bytes > static_cast<size_t>(getSetting("PINNABLE", INT64_MAX)))
    return CUDA_ERROR_OUT_OF_MEMORY;
  *data = allocatePinned(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *data) {
  return cuMemFree(reinterpret_cast<CUdeviceptr>(data));
}

/// A copy of pageable memory, which may block the host, fails to resolve.
static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                     CUstream stream) {
  auto held = lock();
  enqueue(stream, [=] {
    std::memcpy(resolve(to, bytes), resolve(from, bytes), bytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *rows, CUstream stream) {
  if (rows->srcMemoryType != CU_MEMORYTYPE_DEVICE ||
      (rows->dstMemoryType == CU_MEMORYTYPE_HOST &&
       rows->dstDevice != reinterpret_cast<CUdeviceptr>(rows->dstHost)) ||
      std::min(rows->srcPitch, rows->dstPitch) < rows->WidthInBytes)
    return CUDA_ERROR_INVALID_VALUE;
  auto held = lock();
  enqueue(stream, [copy = *rows] {
    for (size_t row = 0; row < copy.Height; ++row)
      std::memcpy(
          resolve(copy.dstDevice + row * copy.dstPitch, copy.WidthInBytes),
          resolve(copy.srcDevice + row * copy.srcPitch, copy.WidthInBytes),
          copy.WidthInBytes);
  });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return copy(to, from, bytes, stream);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes,
                           CUstream stream) {
  log("copy to or from the host");
  return copy(to, reinterpret_cast<CUdeviceptr>(from), bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  log("copy to or from the host");
  if (!hasFault("pageable"))
    return copy(reinterpret_cast<CUdeviceptr>(to), from, bytes, stream);
  auto held = lock();
  enqueue(stream, [=] { std::memcpy(to, resolve(from, bytes), bytes); });
  return cuStreamSynchronize(stream);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                       CUstream stream) {
  auto held = lock();
  log("copy on the device");
  beginRun();
  return copy(to, from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes,
                         CUstream stream) {
  auto held = lock();
  enqueue(stream, [=] { std::memset(resolve(to, bytes), value, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  auto held = lock();
  block("cuModuleLoadData");
  // The oldest driver that Baton supports, that of CUDA 12.4, ends at PTX 8.4.
  // A test with newer PTX names a newer driver.
  const char *version =
      std::strstr(static_cast<const char *>(image), ".version");
  if (version && getSetting("DRIVER", 0) <= 12040 &&
      std::strtod(version + std::strlen(".version"), nullptr) > 8.4)
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  ptx::Module code = ptx::parse(static_cast<const char *>(image));
  if (code.architecture > getArchitecture())
    return CUDA_ERROR_INVALID_PTX;
  *module = new CUmod_st{std::move(code), {}};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  auto held = lock();
  block("cuModuleUnload");
  delete module;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  auto found = module->code.kernels.find(name);
  if (found == module->code.kernels.end())
    return CUDA_ERROR_NOT_FOUND;
  *function = &module->functions[name];
  (*function)->kernel = &found->second;
  return CUDA_SUCCESS;
}

CUresult cuFuncLoad(CUfunction function) {
  auto held = lock();
  if (!std::exchange(function->loaded, true))
    block("loading a kernel");
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocksY,
                        unsigned blocksZ, unsigned threads, unsigned threadsY,
                        unsigned threadsZ, unsigned, CUstream stream,
                        void **parameters, void **) {
  auto held = lock();
  if (blocks == 0 || blocksY * blocksZ * threadsY * threadsZ != 1)
    return CUDA_ERROR_INVALID_VALUE;
  cuFuncLoad(function);
  if (!stream->captured)
    logLaunch("launch a kernel");
  const ptx::Kernel &kernel = *function->kernel;
  std::vector<uint64_t> values(kernel.parameterBytes.size());
  for (size_t i = 0; i < values.size(); ++i)
    std::memcpy(&values[i], parameters[i], kernel.parameterBytes[i]);
  enqueue(stream, [=, &kernel] { ptx::run(kernel, blocks, threads, values); });
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  auto held = lock();
  if (mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
    breach("a global capture makes other threads' calls fail");
  stream->captured.emplace();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  auto held = lock();
  *graph = new CUgraph_st{*std::exchange(stream->captured, std::nullopt)};
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph,
                            unsigned long long) {
  auto held = lock();
  block("cuGraphInstantiate");
  log("capture a graph");
  *executable = new CUgraphExec_st{*graph};
  return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec, CUstream) { return CUDA_SUCCESS; }

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  auto held = lock();
  logLaunch("launch a graph");
  beginRun();
  for (const Work &work : executable->work)
    enqueue(stream, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  log("destroy a graph");
  delete executable;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
