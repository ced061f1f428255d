// Owners for the CUDA driver's context, streams and events.

#include "drivers/cuda/Driver.h"
#include "common/Error.h"
#include "hal/Polling.h"

using namespace baton;
using namespace baton::cuda;

constexpr auto kTeardownLimit = std::chrono::seconds(2);

static std::string describeResult(CUresult result) {
  const char *text = nullptr;
  cuGetErrorString(result, &text);
  return text ? text : concat("error ", result);
}

static int getArchitecture(CUdevice device) {
  int major = 0;
  int minor = 0;
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                       device);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                       device);
  return 10 * major + minor;
}

static std::string describeDevice(CUdevice device) {
  std::array<char, 128> name{};
  cuDeviceGetName(name.data(), name.size() - 1, device);
  return concat("GPU ", device, ", ", name.data(), " (sm_",
                getArchitecture(device), ")");
}

std::string cuda::describeShortage() {
  CUcontext current = nullptr;
  CUdevice device = 0;
  size_t free = 0, total = 0;
  cuCtxGetCurrent(&current);
  if (!current || cuCtxGetDevice(&device) != CUDA_SUCCESS ||
      cuMemGetInfo(&free, &total) != CUDA_SUCCESS)
    return "the GPU is full; see in nvidia-smi what else uses it";
  return concat(describeDevice(device), ", has ", free >> 20, " of its ",
                total >> 20,
                " MiB free; use more micro-batches, more stages on more GPUs, "
                "or a --memory-budget");
}

void cuda::check(CUresult result, std::string_view action) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    throw Error(Status::RunFailure, "CUDA cannot ", action, ": out of memory; ",
                describeShortage());
  if (result != CUDA_SUCCESS)
    throw Error(Status::RunFailure, "CUDA cannot ", action, ": ",
                describeResult(result));
}

void cuda::copyRows(void *to, size_t toPitch, const void *from,
                    size_t fromPitch, size_t bytes, size_t rows,
                    CUstream stream, CUmemorytype toKind) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): set below.
  CUDA_MEMCPY2D copy{};
  copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
  copy.srcDevice = toAddress(from);
  copy.srcPitch = fromPitch;
  copy.dstMemoryType = toKind;
  copy.dstHost = to;
  copy.dstDevice = toAddress(to);
  copy.dstPitch = toPitch;
  copy.WidthInBytes = bytes;
  copy.Height = rows;
  check(cuMemcpy2DAsync(&copy, stream), "copy memory");
}

void cuda::gather(const Runs &tensor, std::byte *to, CUmemorytype toKind,
                  CUstream stream) {
  // One copy takes a whole dimension, if its runs ascend and do not overlap.
  auto [rows, pitch] = tensor.outer.back();
  bool takesRows = pitch >= static_cast<ptrdiff_t>(tensor.runBytes);
  size_t count = takesRows ? rows : 1;
  tensor.forEach(
      [&, pitch = pitch](ptrdiff_t offset) {
        copyRows(to, tensor.runBytes, tensor.data + offset,
                 takesRows ? pitch : tensor.runBytes, tensor.runBytes, count,
                 stream, toKind);
        to += count * tensor.runBytes;
      },
      tensor.outer.size() - takesRows);
}

Context::Context(int localRank, int leastCount) {
  int count = 0;
  CUresult result = cuInit(0);
  if (result == CUDA_SUCCESS)
    result = cuDeviceGetCount(&count);
  if (count == 0)
    throw Error(
        Status::RunFailure, "CUDA finds no GPU (",
        describeResult(result == CUDA_SUCCESS ? CUDA_ERROR_NO_DEVICE : result),
        "); check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
        "--device host");
  // cuBLASLt and NCCL need a driver of their own major version.
  int driver = 0;
  cuDriverGetVersion(&driver);
  if (driver / 1000 < CUDA_VERSION / 1000)
    throw Error(
        Status::RunFailure, "the NVIDIA driver is too old: it supports CUDA ",
        driver / 1000, ".", driver % 1000 / 10,
        ", and this runtime was built for CUDA ", CUDA_VERSION / 1000,
        "; update the driver, or build Baton with a toolkit that it supports");
  if (leastCount > count)
    throw Error(Status::RunFailure, "there is no GPU ", leastCount - 1,
                "; CUDA finds ", count,
                ", numbered from 0; choose one of those, or check "
                "CUDA_VISIBLE_DEVICES");
  ordinal = localRank % count;
  check(cuDeviceGet(&device, ordinal), "open the GPU");
  check(cuDevicePrimaryCtxRetain(&context, device), "open the GPU");
  makeCurrent();
}

Context::~Context() {
  origin.reset();
  if (abandoned)
    return;
  makeCurrent();
  for (const std::vector<CUevent> &events : spareEvents)
    for (CUevent event : events)
      cuEventDestroy(event);
  cuDevicePrimaryCtxRelease(device);
}

std::string Context::getIdentity() const {
  CUuuid uuid;
  check(cuDeviceGetUuid(&uuid, device), "identify the GPU");
  return {uuid.bytes, sizeof uuid.bytes};
}

std::string Context::describe() const { return describeDevice(device); }

int Context::getArchitecture() const { return ::getArchitecture(device); }

SharedMarker Context::mark(CUstream stream, bool timed) {
  return std::allocate_shared<Marker>(
      std::pmr::polymorphic_allocator<>(&recycler), *this, stream, timed);
}

Marker::Marker(Context &context, CUstream stream, bool timed)
    : context(context), timed(timed) {
  // A caller's thread makes untimed ones while the rank's sets these.
  if (timed) {
    origin = context.origin;
    originTime = context.originTime;
  }
  {
    std::scoped_lock lock(context.mutex);
    if (std::vector<CUevent> &spare = context.spareEvents[timed];
        !spare.empty()) {
      event = spare.back();
      spare.pop_back();
    }
  }
  if (!event)
    check(cuEventCreate(&event,
                        timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
          "create an event");
  if (CUresult result = cuEventRecord(event, stream); result != CUDA_SUCCESS) {
    recycle();
    check(result, "record an event");
  }
}

Marker::~Marker() { recycle(); }

void Marker::recycle() {
  std::scoped_lock lock(context.mutex);
  context.spareEvents[timed].push_back(event);
}

bool Marker::isComplete() const {
  CUresult result = cuEventQuery(event);
  if (result != CUDA_ERROR_NOT_READY)
    check(result, "finish its work");
  return result == CUDA_SUCCESS;
}

Clock::time_point Marker::getTime() const {
  if (!origin)
    return Clock::now();
  float milliseconds = 0;
  check(cuEventElapsedTime(&milliseconds, origin->event, event),
        "time an event");
  return originTime +
         std::chrono::duration_cast<Clock::duration>(
             std::chrono::duration<double, std::milli>(milliseconds));
}

Stream::Stream(Context &context, bool urgent) : context(context) {
  // The driver clamps a priority to its range, in which less is more urgent.
  check(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING,
                                   urgent ? -100 : 0),
        "create a stream");
}

Stream::~Stream() {
  if (context.isAbandoned())
    return;
  context.makeCurrent();
  if (drain(Clock::now() + kTeardownLimit))
    cuStreamDestroy(stream);
}

bool Stream::drain(Clock::time_point deadline) const {
  bool isIdle = pollUntil(
      deadline, [&] { return cuStreamQuery(stream) != CUDA_ERROR_NOT_READY; });
  if (!isIdle)
    context.abandon();
  return isIdle;
}

SharedMarker Stream::mark() const {
  return context.mark(stream, context.origin != nullptr);
}

void Stream::waitFor(const Fence &fence) const {
  if (fence)
    check(
        cuStreamWaitEvent(stream, static_cast<const Marker &>(*fence).get(), 0),
        "order two streams");
}

void Stream::setTiming(bool enabled) const {
  context.origin.reset();
  if (!enabled)
    return;
  auto origin = std::make_shared<Marker>(context, stream, /*timed=*/true);
  // With few hardware queues, even an idle stream can be held up by a peer.
  pollUntil(Clock::now() + kTeardownLimit,
            [&] { return origin->isComplete(); });
  context.originTime = Clock::now();
  context.origin = std::move(origin);
}
