// A stream that copies out of a GPU, for code that Baton did not compile.

#include "hal/CopyStream.h"
#include "common/Error.h"
#include "drivers/cuda/Driver.h"

#include <optional>

using namespace baton;
using namespace baton::cuda;

namespace {
/// Gives the thread its own context back.
class Visit {
public:
  explicit Visit(const Context *context = nullptr) {
    cuCtxGetCurrent(&own);
    if (context)
      context->makeCurrent();
  }
  Visit(const Visit &) = delete;
  Visit &operator=(const Visit &) = delete;
  ~Visit() { cuCtxSetCurrent(own); }

private:
  CUcontext own = nullptr;
};

class CudaCopyStream final : public CopyStream {
public:
  explicit CudaCopyStream(int gpu) {
    Visit visit;
    context.emplace(gpu);
    int count = 0;
    check(cuDeviceGetCount(&count), "count the GPUs");
    if (gpu >= count)
      throw Error(Status::WrongUsage, "there is no GPU ", gpu, "; CUDA finds ",
                  count);
    stream.emplace(*context);
  }
  CudaCopyStream(const CudaCopyStream &) = delete;
  CudaCopyStream &operator=(const CudaCopyStream &) = delete;
  ~CudaCopyStream() override {
    Visit visit;
    stream.reset();
    context.reset();
  }

  std::shared_ptr<std::byte> pin(size_t bytes) override {
    Visit visit(&*context);
    void *data = nullptr;
    if (cuMemHostAlloc(&data, bytes, CU_MEMHOSTALLOC_PORTABLE) != CUDA_SUCCESS)
      return nullptr;
    return {static_cast<std::byte *>(data), [this](std::byte *pinned) {
              Visit freeing(&*context);
              if (!context->isAbandoned())
                cuMemFreeHost(pinned);
            }};
  }

  Fence mark(void *callers) override {
    Visit visit(&*context);
    return std::make_shared<Marker>(*context, static_cast<CUstream>(callers),
                                    /*timed=*/false);
  }

  Fence download(std::byte *destination, const Runs &source,
                 const Fence &after) override {
    Visit visit(&*context);
    stream->waitFor(after);
    if (!source.outer.empty())
      gather(source, destination, CU_MEMORYTYPE_HOST, stream->get());
    else
      check(cuMemcpyDtoHAsync(destination, toAddress(source.data), source.bytes,
                              stream->get()),
            "copy memory");
    return stream->mark();
  }

  bool isComplete(const Fence &fence) override {
    Visit visit(&*context);
    return fence->isComplete();
  }

private:
  std::optional<Context> context;
  std::optional<Stream> stream;
};
} // namespace

CopyStream *batonCreateCopyStream(int gpu) { return new CudaCopyStream(gpu); }
